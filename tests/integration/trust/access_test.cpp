// Who may get what from the system's agent, with real second users.
#include "integration/trust/shared_host.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {
namespace {

bool can_open(User user, const std::string& path, int flags)
{
    const As as(user);
    return static_cast<bool>(Fd(open(path.c_str(), flags | O_CLOEXEC, 0600)));
}

bool can_move(User user, const std::string& path)
{
    const As as(user);
    return std::rename(path.c_str(), (path + ".moved").c_str()) == 0 || unlink(path.c_str()) == 0;
}

Request join_of(unsigned group)
{
    return join_request(test_mgid(group), rig_host(0).gid());
}

Request leave_of(unsigned group)
{
    return leave_request(test_mgid(group), rig_host(0).gid());
}

// Gives the run directory a file of each kind. Returns the holder of group 1.
Client fill_run_directory(SharedHost& host)
{
    REQUIRE(host.sacache({"warm"}).status == 0);
    Client holder = host.client_of(member);
    REQUIRE(holder.ask(join_of(1)).ok());
    for (const char* kind : {"table", "replica", "journal", "holds"})
        REQUIRE(host.files(kind).size() == 1);
    return holder;
}

} // namespace

TEST_CASE("somebody who cannot open the umad device gets nothing from the agent's socket or files")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    const Client holder = fill_run_directory(host);
    host.gate().take_traffic();

    const Submission query = submission_of(SharedHost::path_to(5));
    CHECK(RawLink(host, member).say_hello().ask(MessageType::query, sacache::bytes_of(query)).type ==
          MessageType::answer);
    const auto refusal = RawLink(host, outsider).say_hello().ask(MessageType::query, sacache::bytes_of(query));
    CHECK(refusal.type == MessageType::refused);
    CHECK(contains(refusal.body, "umad device"));
    CHECK(RawLink(host, outsider).ask(MessageType::query, sacache::bytes_of(query)).type == MessageType::refused);
    for (const std::string name : {"status", "names", "warm", "groups", "listeners", "flush", "reload", "stop"})
        CHECK(RawLink(host, outsider).command(R"({"command": ")" + name + "\"}").starts_with(R"({"error":)"));

    for (const std::string& path : host.files())
        CHECK_MESSAGE(!can_open(outsider, path, O_RDONLY), path);
    const std::filesystem::path hold_file = host.files("holds").at(0);
    CHECK(!can_open(outsider, hold_file.parent_path() / "0000000000000001", O_WRONLY | O_CREAT));
    const Traffic traffic = host.gate().traffic();
    CHECK(traffic.paths() + traffic.joins + traffic.others == 0);
}

TEST_CASE("those who can open the umad device get hits, warm the cache and share a group")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    CHECK(host.serves(member, 5));
    CHECK(host.sacache_as(other_member, {"warm", "h[6-7]"}).status == 0);
    host.gate().take_traffic();
    CHECK(host.serves(member, 7));
    CHECK(host.gate().traffic().paths() == 0);

    Client first = host.client_of(member);
    Client second = host.client_of(other_member);
    REQUIRE(first.ask(join_of(1)).ok());
    REQUIRE(second.ask(join_of(1)).ok());
    REQUIRE(first.ask(leave_of(1)).ok());
    CHECK(host.gate().traffic().joins == 1);
    CHECK(host.is_joined(1));
    second.kill();
    CHECK(eventually([&] { return !host.is_joined(1); }));
}

TEST_CASE("access to the cache follows the umad device's mode when that changes")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    const auto can_read = [&](User user) { return can_open(user, host.files("table").at(0), O_RDONLY); };
    const auto is_admitted = [&](User user) {
        return RawLink(host, user).say_hello().ask(MessageType::ping).type == MessageType::ping;
    };
    // Reading alone sends no query, so it opens nothing.
    chmod(host.device_path(0).c_str(), 0644);
    CHECK(!is_admitted(member));
    CHECK(eventually([&] { return !can_read(member); }));
    CHECK(!can_read(outsider));

    chmod(host.device_path(0).c_str(), 0666);
    CHECK(is_admitted(outsider));
    CHECK(eventually([&] { return can_read(outsider); }));
    CHECK(host.serves(outsider, 5));
}

TEST_CASE("an ordinary user can neither write nor remove the agent's files, nor stop, flush or reload it")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    const Client holder = fill_run_directory(host);
    CHECK(can_open(other_member, host.files("table").at(0), O_RDONLY));
    for (const std::string& path : host.files()) {
        CHECK_MESSAGE(!can_open(other_member, path, O_WRONLY), path);
        CHECK_MESSAGE(!can_move(other_member, path), path);
    }
    CHECK(!can_open(other_member, host.run_directory() + "/table-0000000000000001", O_WRONLY | O_CREAT));
    for (const char* name : {"stop", "flush", "reload"}) {
        const Outcome outcome = host.sacache_as(other_member, {name});
        CHECK(outcome.status == 1);
        CHECK(contains(outcome.err, "only root and the agent's owner"));
    }
    host.gate().take_traffic();
    CHECK(host.serves(member, 9));
    CHECK(host.gate().traffic().paths() == 0);
}

TEST_CASE("an ordinary user cannot end another's hold, even in that holder's name")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    Client holder = fill_run_directory(host);
    Client intruder = host.client_of(other_member);
    intruder.ask(leave_of(1));

    Submission forged = submission_of(leave_of(1));
    forged.token = std::stoull(std::filesystem::path(host.files("holds").at(0)).filename(), nullptr, 16);
    forged.serial = 1'000;
    // With and without the claim that it was held.
    for (const uint32_t flags : {0U, 0xff00U}) {
        forged.flags = flags;
        RawLink(host, other_member).say_hello().ask(MessageType::membership, sacache::bytes_of(forged));
    }

    REQUIRE(intruder.ask(join_of(1)).ok());
    REQUIRE(intruder.ask(leave_of(1)).ok());
    intruder.ask(leave_of(1));
    REQUIRE(intruder.ask(join_of(2)).ok());
    intruder.kill();
    REQUIRE(eventually([&] { return !host.is_joined(2); }));
    CHECK(host.is_joined(1));
    REQUIRE(holder.ask(leave_of(1)).ok());
    CHECK(!host.is_joined(1));
}

TEST_CASE("holders in other pid namespaces are counted, although they have the same pid")
{
    // LeakSanitizer does not work across pid namespaces.
    const Arguments unshare{"env", "LSAN_OPTIONS=detect_leaks=0", "unshare", "--pid", "--fork"};
    if (!SharedHost::is_possible())
        return;
    if (run({{"unshare", "--pid", "--fork", "true"}}).status != 0)
        return skip("pid namespaces are not allowed here");
    SharedHost host;
    Client first = host.client_of(member, unshare);
    Client second = host.client_of(member, unshare);
    for (const unsigned group : {1, 2})
        REQUIRE(first.ask(join_of(group)).ok());
    REQUIRE(second.ask(join_of(1)).ok());
    CHECK(host.gate().traffic().joins == 2);

    // The next agent has only the journal and the locks to go by.
    host.agent().kill();
    host.start_agent();
    first.exit();
    REQUIRE(eventually([&] { return !host.is_joined(2); }));
    CHECK(host.is_joined(1));
    second.exit();
    CHECK(eventually([&] { return !host.is_joined(1); }));
}

TEST_CASE("a program trusts no agent, directory or table of another ordinary user")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    const std::string theirs = host.directory() + "/theirs";
    std::filesystem::create_directory(theirs);
    REQUIRE(chown(theirs.c_str(), member.id, member.group) == 0);
    const Arguments there{"env", "SACACHE_DIR=" + theirs};
    REQUIRE(eventually([&] {
        host.gate().take_traffic();
        return host.client_of(member, there).ask(SharedHost::path_to(5)).ok() && host.gate().traffic().paths() == 0;
    }));
    for (const User user : {other_member, root_user}) {
        CHECK(host.client_of(user, there).ask(SharedHost::path_to(5)).ok());
        CHECK(host.gate().take_traffic().paths() == 1);
    }
}

} // namespace sacache::test
