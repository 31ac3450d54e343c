// bench-meter: a plain libibumad program that times itself. It answers each line with one number.
//
//   hits PEERS THREADS    CPU nanoseconds for a umad_send and umad_recv, each thread on a port of its own
//   pass PEERS WINDOW     asks for each peer once, with WINDOW requests in flight; nanoseconds a request
//   counted PEERS         a pass of hits for callgrind to count; how many they were
//   smps COUNT            nanoseconds for a NodeInfo SMP to the own port
//   others COUNT          nanoseconds for a ClassPortInfo query to the SA
//   allocations PEERS     how often a pass allocates
//   sealed PEERS          a pass during which any system call is fatal (SIGSYS); then exits 0
//   services ON           with 1, each later path query names a new ServiceID, as RDMA CM's do
//   lids ON               with 1, each later path query names its ends by LID
#include "bench/timing.hpp"
#include "support/fake/programs/port.hpp"

#include <barrier>
#include <iostream>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sstream>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {
thread_local size_t allocations = 0;
}

// Every library in the process allocates through these, operator new included.
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* old, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size)
{
    return ++allocations, __libc_malloc(size);
}
void* calloc(size_t count, size_t size)
{
    return ++allocations, __libc_calloc(count, size);
}
void* realloc(void* old, size_t size)
{
    return ++allocations, __libc_realloc(old, size);
}
void* aligned_alloc(size_t alignment, size_t size)
{
    return ++allocations, __libc_memalign(alignment, size);
}
int posix_memalign(void** memory, size_t alignment, size_t size)
{
    return (*memory = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}
}

namespace sacache::test {
namespace {

constexpr int meter_timeout_ms = 30'000;

bool names_service_ids = false;
bool names_lids = false;

// Sends one prepared MAD again and again, as a program that cares about speed would.
class Repeater {
public:
    Repeater(int port, int agent, Bytes umad) : port_(port), agent_(agent), request_(std::move(umad)) {}

    umad_sa_packet& request() { return mad_in(request_); }

    void send()
    {
        request().mad_hdr.tid = htobe64(++tid_);
        if (umad_send(port_, agent_, request_.data(), mad_size, meter_timeout_ms, 0) != 0) [[unlikely]]
            throw std::runtime_error("umad_send failed");
    }

    const umad_sa_packet& receive()
    {
        int length = mad_size;
        if (umad_recv(port_, response_.data(), &length, meter_timeout_ms) < 0 ||
            length < static_cast<int>(sa_header_size)) [[unlikely]]
            throw std::runtime_error("umad_recv got no response");
        return mad_in(response_);
    }

private:
    static umad_sa_packet& mad_in(Bytes& umad)
    {
        return *reinterpret_cast<umad_sa_packet*>(umad.data() + sizeof(ib_user_mad));
    }

    int port_;
    int agent_;
    uint32_t tid_ = 0;
    Bytes request_;
    Bytes response_ = Bytes(sizeof(ib_user_mad) + mad_size);
};

class PathAsker {
public:
    explicit PathAsker(const SaPort& port)
        : repeater_(port.id(), port.agent(),
                    port.addressed(names_lids ? path_by_lid(port.self().lid, port.self().lid)
                                              : path_by_gid(port.self().gid(), port.self().gid())))
    {
        repeater_.request().comp_mask |= htobe64(names_service_ids ? path_mask::service_id : 0);
    }

    void send(Peer peer)
    {
        if (names_lids) [[unlikely]]
            set(offsetof(ibv_path_record, dlid), peer.lid());
        else
            set(offsetof(ibv_path_record, dgid.global.interface_id), peer.guid());
        set(offsetof(ibv_path_record, service_id), __be64{htobe64(0x106'8000 | ++port_number_)});
        repeater_.send();
    }
    // Returns the DLID, which is zero in a refusal.
    __be16 receive() { return read_at<__be16>(repeater_.receive().data, offsetof(ibv_path_record, dlid)); }
    __be16 operator()(Peer peer) { return send(peer), receive(); }

private:
    template <typename Field>
    void set(size_t offset, Field value)
    {
        std::memcpy(repeater_.request().data + offset, &value, sizeof value);
    }

    Repeater repeater_;
    uint16_t port_number_ = 0;
};

double hits(const SaPort& port, int peer_count, int thread_count)
{
    const auto peers = shuffled_peers(peer_count);
    std::vector<double> times(thread_count);
    std::barrier together(thread_count);
    const auto measure = [&](const SaPort& own, int index) {
        together.arrive_and_wait();
        times[index] = time_lookups(peers, PathAsker(own));
    };
    std::vector<std::jthread> threads;
    for (int index = 1; index < thread_count; ++index)
        threads.emplace_back([&, index] { measure(SaPort(), index); });
    measure(port, 0);
    threads.clear();
    return std::reduce(times.begin(), times.end()) / thread_count;
}

double pass(const SaPort& port, int peer_count, int window)
{
    // Not in the order of the hits, so that no layout of the table gains from being read as it was written. Each
    // process of a job has another.
    const auto peers = shuffled_peers(peer_count, getpid());
    PathAsker asker(port);
    const double start = nanoseconds_on(CLOCK_MONOTONIC);
    for (int sent = 0, received = 0; received < peer_count; ++received) {
        while (sent < peer_count && sent - received < window)
            asker.send(peers[sent++]);
        if (!asker.receive())
            throw std::runtime_error("the SA refused a path");
    }
    return (nanoseconds_on(CLOCK_MONOTONIC) - start) / peer_count;
}

double round_trips(Repeater repeater, int count)
{
    const double start = nanoseconds_on(CLOCK_MONOTONIC);
    for (int done = 0; done < count; ++done) {
        repeater.send();
        repeater.receive();
    }
    return (nanoseconds_on(CLOCK_MONOTONIC) - start) / count;
}

Repeater node_info_requests(const SaPort& port)
{
    static const int agent = umad_register(port.id(), UMAD_CLASS_SUBN_LID_ROUTED, 1, 0, nullptr);
    auto request = sa_request(UMAD_METHOD_GET, UMAD_SM_ATTR_NODE_INFO);
    request.mad.mad_hdr.mgmt_class = UMAD_CLASS_SUBN_LID_ROUTED;
    request.mad.mad_hdr.class_version = 1;
    auto umad = port.addressed(request);
    umad_set_addr(umad.data(), port.self().lid, 0, 0, 0);
    return {port.id(), agent, umad};
}

double counted_hits(const SaPort& port, int peer_count)
{
    const auto peers = shuffled_peers(peer_count);
    PathAsker asker(port);
    return count_pass(peers.size(), [&] { look_up_all(peers, asker); });
}

size_t count_allocations(const SaPort& port, int peer_count)
{
    const auto peers = shuffled_peers(peer_count);
    PathAsker asker(port);
    const size_t before = allocations;
    look_up_all(peers, asker);
    return allocations - before;
}

[[noreturn]] void sealed_pass(const SaPort& port, int peer_count)
{
    const auto peers = shuffled_peers(peer_count);
    PathAsker asker(port);
    sock_filter only_exit[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                               BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    const sock_fprog program{std::size(only_exit), only_exit};
    const rlimit no_core{};
    if (setrlimit(RLIMIT_CORE, &no_core) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        throw std::runtime_error("cannot install a seccomp filter");
    look_up_all(peers, asker);
    _exit(0);
}

double obey(const SaPort& port, const std::string& line)
{
    std::istringstream words(line);
    std::string command;
    int count = 0, width = 1;
    words >> command >> count >> width;
    if (command == "hits")
        return hits(port, count, width);
    if (command == "pass")
        return pass(port, count, width);
    if (command == "counted")
        return counted_hits(port, count);
    if (command == "lids")
        return names_lids = count != 0;
    if (command == "smps")
        return round_trips(node_info_requests(port), count);
    if (command == "others")
        return round_trips(
            {port.id(), port.agent(), port.addressed(sa_request(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO))}, count);
    if (command == "allocations")
        return static_cast<double>(count_allocations(port, count));
    if (command == "services")
        return names_service_ids = count != 0;
    if (command == "sealed")
        sealed_pass(port, count);
    throw std::invalid_argument("unknown command " + command);
}

} // namespace
} // namespace sacache::test

int main()
try {
    const sacache::test::SaPort port;
    for (std::string line; std::getline(std::cin, line);)
        std::cout << sacache::test::obey(port, line) << std::endl;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
