// What most fabric tests start from, and the questions that they ask of it.
#pragma once

#include "support/ibsim/fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {

// Turns off the queries that the agent makes unasked, so that a test can count the others exactly.
inline const std::string no_background_queries = "audit_interval = \"1h\"\nwarm_after = \"never\"\n";

// A fabric with one host under test, and a witness on that host which does not use sacache.
struct FabricFixture {
    explicit FabricFixture(FabricOptions options = {}, const std::string& config = no_background_queries)
        : fabric(std::move(options)), host(fabric.host()), traffic(fabric.traffic()), witness(host.plain_client())
    {
        host.configure(config);
    }

    Request path_to(int destination, uint8_t method = UMAD_METHOD_GET) const
    {
        return path_by_gid(host.gid(), Fabric::gid(destination), method);
    }

    Request path_to_lid_of(int destination, uint8_t method = UMAD_METHOD_GET) const
    {
        return path_by_lid(host.lid(), fabric.lid(destination), method);
    }

    std::vector<Request> paths_to_hosts(int first, int count) const
    {
        std::vector<Request> requests;
        for (int destination = first; destination < first + count; ++destination)
            requests.push_back(path_to(destination));
        return requests;
    }

    // How many path queries reach the SA while the action runs.
    template <typename Action>
    unsigned path_queries_during(Action&& action) const
    {
        const unsigned before = traffic.path_queries();
        action();
        return traffic.path_queries() - before;
    }

    // Whether the client gets a record without the SA being asked.
    bool is_hit(Client& client, const Request& request) const
    {
        bool answered = false;
        return path_queries_during([&] { answered = client.ask(request.again()).has_record(); }) == 0 && answered;
    }

    // Asks twice, and insists that the second answer comes from the cache.
    void make_cached(Client& client, const Request& request) const
    {
        REQUIRE(client.ask(request.again()).has_record());
        REQUIRE(is_hit(client, request));
    }

    // The client must get what the SA says now, within the request's own timeout.
    void check_answer(Client& client, Request request)
    {
        request = request.again();
        request.timeout_ms = 5000;
        REQUIRE(client.send(request) == 0);
        const auto response = client.receive(Duration(request.timeout_ms));
        REQUIRE(response.content() == witness.ask(request).content());
        CHECK(response.tid() == request.tid());
    }

    unsigned join_state(const RawGid& mgid, int member = 0) { return witness.join_state(mgid, Fabric::gid(member)); }

    Fabric fabric;
    Host& host;
    SaTraffic& traffic;
    Client witness;
};

// The program ends normally, and sacache has added nothing to its output.
inline void check_quiet_exit(Client& client)
{
    const auto outcome = client.exit();
    CHECK(outcome.status == 0);
    CHECK(outcome.out == "");
    CHECK(outcome.err == "");
}

// Returns the command's stdout.
inline std::string succeeds(const Outcome& outcome)
{
    INFO(outcome.out, outcome.err);
    REQUIRE(outcome.status == 0);
    return outcome.out;
}

inline void check_mentions(const std::string& text, const std::string& part)
{
    CHECK_MESSAGE(contains(text, part), "\"", part, "\" is not in: ", text);
}

inline std::string qos_policy_with_default_sl(int sl)
{
    return "qos-ulps\ndefault : " + std::to_string(sl) + "\nend-qos-ulps\n";
}

// Every path has SL 1, until change_sl.
inline const FabricOptions with_qos = {.qos_policy = qos_policy_with_default_sl(1)};

inline int sl_of(const Response& response)
{
    return response.has_record() ? be16toh(response.path().qosclass_sl) & 0xf : -1;
}

inline uint16_t dlid_of(const Response& response)
{
    return response.has_record() ? be16toh(response.path().dlid) : 0;
}

inline Request for_service(Request request, uint64_t service_id)
{
    request.path().service_id = htobe64(service_id);
    return request.add_components(path_mask::service_id);
}

// Changes the SL of every path, which raises no trap, and waits until the SA gives the new one.
inline void change_sl(FabricFixture& scene, int sl)
{
    scene.fabric.change_qos_policy(qos_policy_with_default_sl(sl));
    REQUIRE(eventually([&] { return sl_of(scene.witness.ask(scene.path_to(1))) == sl; }));
}

} // namespace sacache::test
