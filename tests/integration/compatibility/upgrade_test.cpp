// A package upgrade from release 0.1.0, under running programs.
#include "integration/compatibility/release.hpp"

#include <nlohmann/json.hpp>

namespace sacache::test {
namespace {

// The release is installed under a prefix of its own, and its agent runs. A process that has the old library holds
// group 1, and the cache has the paths of a table and one for ServiceID 2.
struct UpgradeFixture {
    UpgradeFixture()
    {
        namespace fs = std::filesystem;
        fs::create_directories(prefix + "/bin");
        fs::copy_file(release + "/bin/sacache", program);
        fs::copy(release + "/lib", prefix + "/lib", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
        rig.configure("audit_interval = '1h'\nwarm_after = 'never'\nsnapshot = '" + prefix + "/snapshot'\n");

        old_agent.emplace(start_agent_of(program, rig));
        output_of(rig.plain({program, "warm"}));
        holder.emplace(with_old_library());
        REQUIRE(holder->ask(join(1)).ok());
        REQUIRE(holder->ask(for_service(7)).has_record());
        REQUIRE(eventually([&] { return is_hit(*holder, path_to(5)); }));
    }

    static Request for_service(int host)
    {
        Request request = path_to(host);
        request.path().service_id = htobe64(2);
        return request.add_components(path_mask::service_id);
    }

    bool is_hit(Client& client, const Request& request)
    {
        const size_t before = rig.gate().traffic().paths();
        return client.ask(request).has_record() && rig.gate().traffic().paths() == before;
    }

    Command with_old_library() const { return rig.cached({}, prefix + "/lib/libsacache-preload.so"); }

    // From now on the old library, too, starts today's agent.
    void replace_program() const
    {
        std::filesystem::remove(program);
        std::filesystem::create_symlink(sacache_program(), program);
    }

    // As the package does, with today's command.
    void stop_old_agent()
    {
        replace_program();
        output_of(rig.plain({program, "stop"}));
        REQUIRE(old_agent->wait() == 0);
    }

    bool todays_agent_runs() const
    {
        std::error_code gone;
        return std::filesystem::equivalent("/proc/" + std::to_string(rig.agent_pid()) + "/exe", sacache_program(),
                                           gone) &&
               rig.sacache({"status"}).status == 0;
    }

    // An old library may have started one already.
    void start_todays_agent()
    {
        new_agent.emplace(rig.plain({program, "agent"}));
        REQUIRE(eventually([&] { return todays_agent_runs(); }));
    }

    unsigned join_state(unsigned group)
    {
        return rig.with_sa([&](ModelSa& sa) { return sa.join_state(test_mgid(group), 0); });
    }

    bool is_listed(const Client& client) const
    {
        return contains(rig.sacache({"groups", "--json"}).out, "\"pid\": " + std::to_string(client.pid()));
    }

    void check_answers(Client& client)
    {
        Client witness(rig.plain());
        for (const Request& request : {path_to(5), path_to(9), for_service(7), for_service(8), path_to(200),
                                       path_by_lid(rig_host(0).lid, rig_host(3).lid, UMAD_SA_METHOD_GET_TABLE)})
            for (int time = 0; time < 2; ++time)
                CHECK(client.ask(request.again()).content() == witness.ask(request.again()).content());
    }

    // The old holder's hold is counted: another holder's leave does not end the membership.
    void check_hold_is_counted()
    {
        CHECK(eventually([&] { return is_listed(*holder); }));
        Client other(rig.cached());
        CHECK(other.ask(join(1)).ok());
        CHECK(other.ask(leave(1)).ok());
        CHECK(other.exit().status == 0);
        CHECK(throughout(1500ms, [&] { return join_state(1) == 1; }));
        CHECK(rig.gate().traffic().leaves == 0);
    }

    std::string release = released("usr");
    FakeFabric rig{{.hosts = 64}};
    std::string prefix = rig.directory() + "/usr";
    std::string program = prefix + "/bin/sacache";
    std::optional<Process> old_agent;
    std::optional<Process> new_agent;
    std::optional<Client> holder;
};

} // namespace

TEST_CASE_FIXTURE(UpgradeFixture,
                  "a group that is held with the library of 0.1.0 outlasts an upgrade, until it is left")
{
    stop_old_agent();
    start_todays_agent();
    check_hold_is_counted();
    check_answers(*holder);

    CHECK(holder->ask(join(2)).ok());
    CHECK(holder->ask(leave(1)).ok());
    CHECK(eventually([&] { return join_state(1) == 0; }));
    CHECK(join_state(2) == 1);
    const Outcome outcome = holder->exit();
    CHECK(outcome.status == 0);
    CHECK(outcome.out + outcome.err == "");
    CHECK(eventually([&] { return join_state(2) == 0; }));
}

TEST_CASE_FIXTURE(UpgradeFixture,
                  "today's agent takes over the holds of a killed agent of 0.1.0, and leaves for the dead")
{
    Client dead(with_old_library());
    REQUIRE(dead.ask(join(2)).ok());
    replace_program();
    old_agent->kill();
    start_todays_agent();
    check_hold_is_counted();

    dead.kill();
    CHECK(eventually([&] { return join_state(2) == 0; }));
    CHECK(join_state(1) == 1);
}

TEST_CASE_FIXTURE(UpgradeFixture, "the library of 0.1.0 starts today's agent, and then follows changes of the fabric")
{
    stop_old_agent();
    REQUIRE(eventually([&] { return holder->ask(for_service(10)).has_record() && todays_agent_runs(); }));
    check_answers(*holder);
    Client started_later(with_old_library());
    check_answers(started_later);

    // Neither a table that the old agent left nor a misread new one may answer.
    rig.with_sa([](ModelSa& sa) {
        for (const int host : {3, 5, 7, 8, 9})
            sa.set_sl(host, 15);
    });
    output_of(rig.plain({program, "flush"}));
    check_answers(*holder);
    check_answers(started_later);
    check_hold_is_counted();
}

TEST_CASE_FIXTURE(UpgradeFixture, "the snapshot of an agent of 0.1.0 makes its paths hits under today's agent")
{
    stop_old_agent();
    start_todays_agent();
    REQUIRE(eventually([&] {
        return contains(rig.sacache({"paths", "-n", "--service-id", "2"}).out, gid_text(rig_host(7).gid())) &&
               contains(rig.sacache({"paths", "-n"}).out, gid_text(rig_host(63).gid()));
    }));
    Client client(rig.cached());
    CHECK(is_hit(client, path_to(63)));
    CHECK(is_hit(client, for_service(7)));
    check_answers(client);
    CHECK(join_state(1) == 1);
}

TEST_CASE_FIXTURE(UpgradeFixture,
                  "today's library gets right answers and is counted while the agent of 0.1.0 still runs")
{
    Client client(rig.cached());
    check_answers(client);
    CHECK(client.ask(join(2)).ok());
    check_hold_is_counted();
    client.kill();
    CHECK(eventually([&] { return join_state(2) == 0; }));
    CHECK(old_agent->running());
}

TEST_CASE("under an observe rule the library of 0.1.0 sends everything itself, and is counted")
{
    FakeFabric rig;
    rig.configure("[[rule]]\nmode = 'observe'\n");
    rig.start_agent();
    Client client(rig.cached({}, released("usr/lib/libsacache-preload.so")));
    for (const Request& request : {path_to(1), path_to(1), path_to(1), join(1), join(1), leave(1), join(2)})
        CHECK(client.ask(request).ok());
    CHECK(client.exit().status == 0);

    const auto totals = nlohmann::json::parse(rig.sacache({"report", "--json"}).out).at("totals");
    CHECK(totals.at("requests") == 7);
    CHECK(totals.at("reached_sa") == 7);
    CHECK(totals.at("would_hit") == 3);
    REQUIRE(rig.sacache({"stop"}).status == 0);
    CHECK(rig.gate().traffic().requests() == 7);
    CHECK(rig.join_state(test_mgid(2)) == 1);
}

} // namespace sacache::test
