// Talks to the agent: JSON requests of the form {"command": NAME, ...}.
#pragma once

#include "client/agent_link.hpp"

#include <nlohmann/json_fwd.hpp>
#include <stdexcept>

namespace sacache {

// No agent answers: there is none, it cannot start or be reached, or it is stopped or stuck.
struct NoAgent : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The request names a port that the agent does not serve.
struct NoSuchPort : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class Control {
public:
    static constexpr Millis default_timeout = 10'000;
    enum class IfAbsent { fail, start };

    // Throws NoAgent.
    Control() : Control(IfAbsent::fail) {}
    explicit Control(IfAbsent if_absent, Millis timeout = default_timeout);
    // False if nothing listens in the run directory, as opposed to its being out of our reach.
    static bool may_be_running();

    // Throws NoAgent, or the agent's own error.
    nlohmann::json ask(const nlohmann::json& request, Millis timeout = default_timeout);
    // The halves of ask(), for a command that is answered several times.
    void send(const nlohmann::json& request);
    nlohmann::json receive(Millis timeout = default_timeout);
    // False if the connection is still open after that long.
    bool wait_for_hang_up(Millis timeout);
    // For what the agent sends that is not JSON.
    AgentLink& link() { return link_; }

private:
    RunDirectory directory_;
    AgentLink link_;
    std::uint64_t last_id_ = 0;
};

// Why the run directory cannot be used, and the way out. `cause` is the errno of RunDirectory::open().
std::string run_directory_problem(const RunDirectory& directory, int cause);

} // namespace sacache
