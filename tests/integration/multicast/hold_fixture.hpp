#pragma once

#include "support/fake/opensm_fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {

struct HoldFixture {
    static Request join(unsigned group = 1, uint8_t state = 1)
    {
        return join_request(test_mgid(group), rig_host(0).gid(), state);
    }
    static Request leave(unsigned group = 1, uint8_t state = 1)
    {
        return leave_request(test_mgid(group), rig_host(0).gid(), state);
    }
    static Request with_timeout(Request request, Duration timeout, int retries = 0)
    {
        request.timeout_ms = static_cast<int>(timeout.count());
        request.retries = retries;
        return request;
    }
    // So that a stopped agent is given up soon, and a loaded machine causes no timeout.
    static Request hasty(const Request& request) { return with_timeout(request, 500ms, 60); }

    unsigned state(unsigned group = 1) { return rig.join_state(test_mgid(group)); }
    bool comes_to(unsigned expected, unsigned group = 1)
    {
        return eventually([&] { return state(group) == expected; });
    }
    bool stays(unsigned expected)
    {
        return throughout(1500ms, [&] { return state() == expected; });
    }
    Client process() const { return Client(is_cached ? rig.cached() : rig.plain()); }
    Client holder(unsigned group = 1, uint8_t state = 1) const
    {
        Client client = process();
        REQUIRE(client.ask(join(group, state)).ok());
        return client;
    }
    std::string groups(Arguments arguments = {}) const
    {
        arguments.insert(arguments.begin(), "groups");
        const Outcome outcome = rig.sacache(arguments);
        REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
        return outcome.out;
    }
    void forbid_agents() const { rig.configure("this is not TOML"); }

    OpenSmFabric rig;
    bool is_cached = true;
};

} // namespace sacache::test
