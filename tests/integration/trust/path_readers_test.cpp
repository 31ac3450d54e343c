// What `path_readers = "rdma_cm"` gives to a user who cannot open the umad device, and what it does not.
#include "integration/api/remote.hpp"
#include "integration/trust/shared_host.hpp"
#include "proto/api_messages.hpp"

#include <filesystem>
#include <set>

namespace sacache::test {
namespace {

const std::string for_readers = "path_readers = 'rdma_cm'\n";

struct ReadersHost : SharedHost {
    explicit ReadersHost(mode_t mode = 0666, gid_t group = 0, const std::string& settings = for_readers)
        : SharedHost(settings)
    {
        const std::string device = std::filesystem::path(device_path(0)).replace_filename("rdma_cm");
        write_file(device, "");
        REQUIRE(chown(device.c_str(), 0, group) == 0);
        REQUIRE(chmod(device.c_str(), mode) == 0);
        start_agent();
    }

    Remote program_of(User user) const { return Remote(plain(run_by(user, {}))); }

    // The names of the files that the user can read, up to the first dash.
    std::set<std::string> readable_by(User user) const
    {
        std::set<std::string> kinds;
        const std::vector<std::string> paths = files();
        const As as(user);
        for (const std::string& path : paths)
            if (Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)))
                kinds.insert(path.substr(run_directory().size() + 1,
                                         path.find('-', run_directory().size()) - run_directory().size() - 1));
        return kinds;
    }

    MessageType reply_to(User user, const Request& request, MessageType type = MessageType::query) const
    {
        return RawLink(*this, user).say_hello().ask(type, sacache::bytes_of(submission_of(request))).type;
    }
};

} // namespace

TEST_CASE("a path reader looks up and warms paths, with the C API and the command")
{
    if (!SharedHost::is_possible())
        return;
    ReadersHost host;
    Remote program = host.program_of(outsider);
    const Returned missed = program.call("resolve", query_to(5));
    REQUIRE(missed.result >= 0);
    CHECK(bytes_of(missed.as<ibv_path_record>()) == bytes_of(host.path(SharedHost::path_to(5))));
    CHECK(host.sacache_as(outsider, {"warm", "h[6-7]"}).status == 0);

    host.gate().take_traffic();
    for (const int destination : {5, 6, 7})
        CHECK(program.resolve(query_to(destination, SACACHE_CACHE_ONLY)) == SACACHE_HIT);
    CHECK(host.gate().traffic().paths() == 0);
    CHECK(host.sacache_as(outsider, {"status"}).status == 0);
    const Outcome listed = host.sacache_as(outsider, {"paths"});
    CHECK(listed.status == 0);
    CHECK(contains(listed.out, gid_text(rig_host(7).gid())));
}

TEST_CASE("a path reader gets no join, no CM, no other query and no invalidation")
{
    if (!SharedHost::is_possible())
        return;
    ReadersHost host;
    const RawGid own = rig_host(0).gid();
    host.gate().take_traffic();
    for (const Request& query :
         {group_query(test_mgid(1)), paths_from(own, 0xffff), path_by_gid(rig_host(1).gid(), rig_host(2).gid())})
        CHECK(host.reply_to(outsider, query) == MessageType::declined);
    CHECK(host.reply_to(outsider, join_request(test_mgid(1), own), MessageType::membership) == MessageType::declined);
    for (const MessageType type : {MessageType::cm_claim, MessageType::cm_listen, MessageType::yield_reports})
        CHECK(contains(RawLink(host, outsider).say_hello().ask(type).body, "only look up and warm paths"));
    for (const std::string name : {"names", "groups", "listeners", "flush", "reload", "stop"})
        CHECK(RawLink(host, outsider).command(R"({"command": ")" + name + "\"}").starts_with(R"({"error":)"));

    Remote program = host.program_of(outsider);
    CHECK(program.call("invalidate", path_to(5)).result == -EACCES);
    sacache_membership membership{sizeof membership, UMAD_SA_MCM_COMP_MASK_MGID};
    std::ranges::copy(test_mgid(1), membership.record.mgid);
    CHECK(program.call("join", membership).result == -EACCES);
    const Traffic traffic = host.gate().traffic();
    CHECK(traffic.paths() + traffic.joins + traffic.others == 0);
    CHECK(program.resolve(query_to(5)) >= 0);
}

TEST_CASE("nothing that a path reader can read or is told names a multicast group")
{
    if (!SharedHost::is_possible())
        return;
    ReadersHost host(0666, 0, "");
    const RawGid mgid = test_mgid(1);
    const auto table_names_group = [&] {
        return contains(read_file(host.files("table").at(0)), std::string(mgid.begin(), mgid.end()));
    };
    Client holder = host.client_of(member);
    REQUIRE(holder.ask(join_request(mgid, rig_host(0).gid())).ok());
    REQUIRE(holder.ask(group_query(mgid)).ok());
    REQUIRE(table_names_group());
    CHECK(host.readable_by(outsider).empty());
    CHECK(host.reply_to(outsider, SharedHost::path_to(5)) == MessageType::refused);

    host.configure(for_readers);
    REQUIRE(host.sacache({"reload"}).status == 0);
    REQUIRE(eventually([&] { return !host.readable_by(outsider).empty(); }));
    CHECK(holder.ask(group_query(mgid)).ok());
    CHECK(!table_names_group());
    REQUIRE(host.sacache({"warm"}).status == 0);
    CHECK(host.readable_by(outsider) == std::set<std::string>{"replica", "table"});

    // The group's end is a notice, and then a port is dropped. Only the port is named to the reader.
    const Interest everything{1, 1};
    RawLink reader(host, outsider);
    RawLink trusted(host, member);
    for (RawLink* link : {&reader, &trusted})
        REQUIRE(link->say_hello().ask(MessageType::watch, sacache::bytes_of(everything)).type == MessageType::dropped);
    REQUIRE(eventually([&] { return host.is_subscribed(UMAD_SM_MGID_DESTROYED_TRAP); }));
    REQUIRE(holder.ask(leave_request(mgid, rig_host(0).gid())).ok());
    CHECK(trusted.receive().body == std::string(mgid.begin(), mgid.end()));
    REQUIRE(host.program_of(member).call("invalidate", path_to(5)).result == 0);
    const std::string told = reader.receive().body;
    CHECK((told.size() == sizeof mgid && told[0] != '\xff'));
}

TEST_CASE("path readers are those whom the rdma_cm device's group and mode admit")
{
    if (!SharedHost::is_possible())
        return;
    ReadersHost host(0660, outsider.group);
    constexpr User stranger{61'004, 61'004};
    CHECK(host.reply_to(stranger, SharedHost::path_to(5)) == MessageType::refused);
    CHECK(host.readable_by(stranger).empty());

    // The table stays with the umad device's group, so the agent answers each of a reader's lookups.
    CHECK(host.serves(member, 5));
    CHECK(host.readable_by(outsider).empty());
    host.gate().take_traffic();
    CHECK(host.program_of(outsider).resolve(query_to(5)) >= 0);
    CHECK(host.gate().traffic().paths() == 0);

    REQUIRE(chmod(host.device_path(0).c_str(), 0600) == 0);
    CHECK(eventually([&] { return host.readable_by(outsider) == std::set<std::string>{"table"}; }));
    CHECK(host.readable_by(stranger).empty());
}

TEST_CASE("a path reader's warm-ups that ask the SA are rationed, and another user's are not")
{
    if (!SharedHost::is_possible())
        return;
    ReadersHost host;
    const auto warm = [&](User user, int destination) {
        const Bytes request = warm_message({.timeout = 30'000}, gid_text(rig_host(destination).gid()));
        const std::string result = RawLink(host, user).say_hello().ask(MessageType::warm, request).body;
        REQUIRE(result.size() >= sizeof(WarmResult));
        return load<WarmResult>(result.data()).error;
    };
    int warmed = 0;
    while (warmed < 200 && warm(outsider, warmed + 1) == 0)
        ++warmed;
    CHECK(warmed >= 32);
    CHECK(warmed < 200);
    CHECK(warm(User{61'004, 61'004}, 201) == 0);
    for (int destination = 210; destination < 250; ++destination)
        REQUIRE(warm(member, destination) == 0);
}

} // namespace sacache::test
