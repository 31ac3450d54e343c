// What the tests of the provider start from.
#pragma once

#include "integration/ibacm/callers.hpp"
#include "integration/ibacm/daemon.hpp"
#include "integration/ibacm/namespaces.hpp"
#include "support/ibsim/fabric_fixture.hpp"
#include "support/skip.hpp"

#include <nlohmann/json.hpp>

namespace sacache::test {

// Begin each case with `if (!isolated()) return;`. It reports the skip.
inline bool isolated()
{
    const auto obstacle = enter_private_namespaces();
    if (obstacle)
        skip(*obstacle);
    return !obstacle;
}

// A run directory that cannot be made, so that no agent can be had.
inline const Environment unreachable_agent = {{"SACACHE_DIR", "/dev/null/run"}};

inline std::string failure(int status)
{
    return AcmReply{status}.text();
}

struct IbacmFixture : FabricFixture {
    using FabricFixture::FabricFixture;

    // Starts an agent that hears notices, and then ibacm.
    Ibacm& start(const IbacmOptions& options = {}, const Environment& for_agent = {})
    {
        agent = &host.start_agent(for_agent);
        return start_ibacm(options);
    }

    // Replaces the one that runs.
    Ibacm& start_ibacm(const IbacmOptions& options = {})
    {
        daemon.reset();
        daemon = std::make_unique<Ibacm>(fabric, options);
        return *daemon;
    }

    // What the SA says now, to a program without sacache.
    std::string sa_path(const Request& request)
    {
        const Response response = witness.ask(request.again());
        REQUIRE(response.has_record());
        return path_text(response.path());
    }
    std::string sa_path(int destination) { return sa_path(path_to(destination)); }

    // Insists on the SA's path to that host, and returns how many queries it cost.
    unsigned cost_of(AcmClient& client, const AcmRequest& request, int destination)
    {
        const std::string expected = sa_path(destination);
        return path_queries_during([&] { CHECK(client.ask(request).text() == expected); });
    }

    nlohmann::json port_status() const
    {
        return nlohmann::json::parse(succeeds(host.sacache({"status", "--json"}))).at("ports").at(0);
    }

    Process* agent = nullptr;
    std::unique_ptr<Ibacm> daemon;
};

} // namespace sacache::test
