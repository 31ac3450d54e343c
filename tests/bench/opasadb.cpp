// Fills the real libopasadb through the calls that its daemon uses, and asks it through the one that programs use.
#include "bench/timing.hpp"
#include "bench/yardsticks.hpp"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <memory>
#include <sys/mman.h>
#include <unistd.h>

namespace {

struct OpaPort {
    char device[64];
    uint16_t number, subnet, lid, lmc;
    __be64 prefix, guid;
    __be16 pkeys[32];
};

// The library's names in /dev/shm are fixed, and on a host with Omni-Path they are in use.
std::string private_shm_name(const char* name)
{
    return "/sacache-bench." + std::to_string(getpid()) + "." + (name + (name[0] == '/'));
}

} // namespace

extern "C" {
// Exported by the library, but in no installed header.
int op_ppath_create_writer(void* writer);
int op_ppath_initialize_subnets(void* writer, unsigned subnets, unsigned service_ids);
int op_ppath_initialize_ports(void* writer, unsigned count);
int op_ppath_initialize_vfabrics(void* writer, unsigned count);
int op_ppath_initialize_paths(void* writer, unsigned count);
int op_ppath_add_subnet(void* writer, __be64 prefix);
int op_ppath_add_port(void* writer, OpaPort port);
int op_ppath_add_vfab(void* writer, const char* name, __be64 prefix, __be16 pkey, uint16_t sl);
int op_ppath_add_sid(void* writer, __be64 prefix, __be64 first, __be64 last, const char* vfabric);
int op_ppath_add_path(void* writer, const ibv_path_record* path);
void op_ppath_publish(void* writer);
void op_ppath_close_writer(void* writer);
int op_ppath_create_reader(void* reader);
void op_ppath_close_reader(void* reader);
int op_path_get_path_by_rec(void* context, ibv_path_record* query, ibv_path_record* path);

int shm_open(const char* name, int flags, mode_t mode)
{
    return reinterpret_cast<decltype(&shm_open)>(dlsym(RTLD_NEXT, "shm_open"))(private_shm_name(name).c_str(), flags,
                                                                               mode);
}

int shm_unlink(const char* name)
{
    return reinterpret_cast<decltype(&shm_unlink)>(dlsym(RTLD_NEXT, "shm_unlink"))(private_shm_name(name).c_str());
}
}

namespace sacache::test {
namespace {

class Opasadb {
public:
    explicit Opasadb(int paths)
    {
        const __be64 prefix = htobe64(link_local_prefix);
        const Peer self{0};
        void* writer = writer_.data();
        int error = op_ppath_create_writer(writer) || op_ppath_initialize_subnets(writer, 1, 1) ||
                    op_ppath_initialize_ports(writer, 1) || op_ppath_initialize_vfabrics(writer, 1) ||
                    op_ppath_initialize_paths(writer, paths) || op_ppath_add_subnet(writer, prefix) ||
                    op_ppath_add_port(writer, {"bench", 1, 0, rig_host(0).lid, 0, prefix, self.guid(), {0xffff}}) ||
                    op_ppath_add_vfab(writer, "Default", prefix, 0xffff, 0) ||
                    op_ppath_add_sid(writer, prefix, 0, 0, "Default");
        for (int index = 0; index < paths && !error; ++index) {
            const auto path = path_between(rig_host(0), rig_host(index), 0xffff);
            error = op_ppath_add_path(writer, &path);
        }
        if (!error)
            op_ppath_publish(writer);
        if (error || op_ppath_create_reader(reader_.data()))
            throw std::runtime_error("cannot fill opasadb");
        query_.sgid = query_.dgid = path_between(rig_host(0), rig_host(0)).sgid;
    }

    ~Opasadb()
    {
        op_ppath_close_reader(reader_.data());
        op_ppath_close_writer(writer_.data());
        shm_unlink("INTEL_SA_DSC"); // The one that the library leaves for the next writer.
    }

    __be16 look_up(Peer peer)
    {
        ibv_path_record path;
        query_.dgid.global.interface_id = peer.guid();
        return op_path_get_path_by_rec(&context_, &query_, &path) == 0 ? path.dlid : 0;
    }

private:
    // Opaque, and far smaller than this.
    std::array<uint64_t, 512> writer_{}, reader_{};
    ibv_device device_{.name = "bench"};
    ibv_context verbs_{.device = &device_};
    struct {
        void* reader;
        ibv_context* verbs;
        std::array<uint64_t, 512> rest;
    } context_{reader_.data(), &verbs_, {}};
    ibv_path_record query_{};
};

} // namespace

Batch opasadb_lookups(int paths)
{
    return [database = std::make_shared<Opasadb>(paths), peers = shuffled_peers(paths)] {
        return time_lookups(peers, [&](Peer peer) { return database->look_up(peer); });
    };
}

} // namespace sacache::test
