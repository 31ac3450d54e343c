// The hosts that clusters have: tenants' P_Keys, SR-IOV functions, many devices, and a slow sysfs.
#include "support/fake/fake_fabric.hpp"
#include "support/fake/opensm_fabric.hpp"

#include <doctest/doctest.h>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <sys/inotify.h>
#include <unistd.h>

namespace sacache::test {
namespace {

// The files of the fake sysfs that any process has opened.
class SysfsReads {
public:
    explicit SysfsReads(const Rig& rig)
    {
        for (const auto& entry : std::filesystem::recursive_directory_iterator(rig.directory() + "/sys"))
            // With the closes, two opens of one file are not merged into one event.
            if (entry.is_directory())
                folders_[inotify_add_watch(fd_, entry.path().c_str(), IN_OPEN | IN_CLOSE)] = entry.path();
    }
    SysfsReads(const SysfsReads&) = delete;
    SysfsReads& operator=(const SysfsReads&) = delete;
    ~SysfsReads() { close(fd_); }

    // Since the last call.
    std::vector<std::string> take()
    {
        std::vector<std::string> paths;
        alignas(inotify_event) char events[1 << 16];
        for (ssize_t size = 0; (size = read(fd_, events, sizeof events)) > 0;)
            for (ssize_t at = 0; at < size;) {
                const auto* event = reinterpret_cast<const inotify_event*>(events + at);
                if (event->mask == IN_OPEN)
                    paths.push_back(folders_[event->wd] + "/" + event->name);
                at += static_cast<ssize_t>(sizeof *event + event->len);
            }
        return paths;
    }

private:
    int fd_ = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    std::map<int, std::string> folders_;
};

nlohmann::json ports_of(const Rig& rig)
{
    return nlohmann::json::parse(rig.sacache({"status", "--json"}).out).at("ports");
}

Request path_to_host(int host)
{
    return path_by_gid(rig_host(0).gid(), rig_host(host).gid());
}

Command api_lookup(const Rig& rig, int host)
{
    return rig.plain({build_path("examples/resolve"), gid_text(rig_host(host).gid())});
}

// What the agent, the command and the C API send by themselves reaches the SA, and `request` is answered from that.
void check_is_served(OpenSmFabric& rig, const Request& request)
{
    CHECK(run(api_lookup(rig, 3).with("SACACHE_MODE", "off")).status == 0);
    rig.start_agent();
    const Outcome warmed = rig.sacache({"warm", "h[0-7]"});
    REQUIRE_MESSAGE(warmed.status == 0, warmed.err);
    CHECK(eventually([&] { return ports_of(rig).at(0).at("signals").at("notices") == "live"; }));
    CHECK(rig.sacache({"verify"}).status == 0);

    const Response from_wire = Client(rig.plain()).ask(request);
    REQUIRE(from_wire.has_record());
    rig.gate().take_traffic();
    CHECK(bytes_of(Client(rig.cached()).ask(request).path()) == bytes_of(from_wire.path()));
    CHECK(run(api_lookup(rig, 3)).status == 0);
    CHECK(rig.gate().traffic().paths() == 0);
}

} // namespace

TEST_CASE("the SA is reached on the default partition when a tenant's key has index 0")
{
    OpenSmFabric rig({.hosts = 8,
                      .partitions = "Default=0x7fff : ALL=limited, SELF=full;\n"
                                    "Tenant=0x21, indx0 : ALL_CAS=full;\n"});
    rig.change_port(0, [](PortDescription& port) {
        REQUIRE(port.pkeys.at(0) == 0x8021);
        REQUIRE(port.pkeys.at(1) == 0x7fff);
        port.sm_pkeys = {0xffff};
    });
    Request request = path_to_host(3);
    request.pkey_index = 1;
    check_is_served(rig, request);
}

TEST_CASE("a port that requires a GRH is served, and so are its programs' requests with one")
{
    OpenSmFabric rig({.hosts = 8});
    rig.change_port(0, [](PortDescription& port) { port.requires_grh = true; });
    Request request = path_to_host(3);
    REQUIRE(Client(rig.plain()).send(request) != 0);
    request.grh_destination = well_known_sa_gid();
    check_is_served(rig, request);

    rig.fabric().unlink(3);
    CHECK(eventually([&] { return rig.gate().traffic().report_answers > 0; }));
}

TEST_CASE("all ports of a host with 40 devices are served")
{
    OpenSmFabric rig({.hosts = 48}, 40);
    rig.configure("capacity = 1024\n");
    rig.start_agent();
    const nlohmann::json ports = ports_of(rig);
    REQUIRE(ports.size() == 40);
    for (const auto& port : ports)
        CHECK(rig.sacache({"warm", "--port", port.at("device"), "h45"}).status == 0);
}

TEST_CASE("opening a port adds at most three reads of sysfs while an agent runs")
{
    FakeFabric rig({.hosts = 64, .ports = 4});
    Process& agent = rig.start_agent();
    REQUIRE(run(api_lookup(rig, 9)).status == 0);
    SysfsReads reads(rig);
    const auto reads_of = [&](const auto& use) {
        REQUIRE(rig.sacache({"status"}).status == 0);
        agent.signal(SIGSTOP);
        reads.take();
        use();
        const size_t count = reads.take().size();
        agent.signal(SIGCONT);
        return count;
    };
    const size_t plain = reads_of([&] { Client(rig.plain()).exit(); });
    CHECK(plain > 10);
    CHECK(reads_of([&] { Client(rig.cached()).exit(); }) <= plain + 3);
    CHECK(reads_of([&] { CHECK(run(api_lookup(rig, 9)).status == 0); }) <= 3);
}

TEST_CASE("an agent without port events reads only the P_Keys in use, and still sees a new one")
{
    FakeFabric rig({.hosts = 64});
    const auto set_pkeys = [&](std::vector<uint16_t> pkeys) {
        pkeys.resize(128);
        rig.change_port(0, [&](PortDescription& port) { port.pkeys = pkeys; });
    };
    set_pkeys({0xffff});
    SysfsReads reads(rig);
    rig.start_agent();
    const auto reads_of_next_look = [&] {
        std::vector<std::string> paths;
        REQUIRE(eventually([&] {
            const auto more = reads.take();
            paths.insert(paths.end(), more.begin(), more.end());
            return std::ranges::count_if(paths, [](const auto& path) { return path.ends_with("/sm_lid"); }) >= 2;
        }));
        return paths.size();
    };
    CHECK(reads_of_next_look() > 128);
    reads_of_next_look();
    CHECK(reads_of_next_look() < 40);

    set_pkeys({0xffff, 0x8001});
    CHECK(eventually([&] { return ports_of(rig).at(0).at("resets") > 0; }));
}

TEST_CASE("a port that is opened as umad_open_smi_port opens it is left alone")
{
    FakeFabric rig({.hosts = 64});
    rig.start_agent();
    CHECK(run(rig.cached({build_path("tests/integration/hosts/smi-user")})).out == "2 answers, own descriptor: 1\n");
    CHECK(rig.gate().traffic().paths() == 2);
}

} // namespace sacache::test
