#pragma once

#include "agent/core/connection.hpp"
#include "mad/notice.hpp"
#include "mad/record_type.hpp"

namespace sacache {

// One job that the agent does on each port. agent/services.cpp lists them. Every call comes from the event loop.
class Service {
public:
    Service() = default;
    Service(const Service&) = delete;
    Service& operator=(const Service&) = delete;
    // The port's SaClient calls no callback after this.
    virtual ~Service() = default;

    // From a client that may use the port. False if the message is not this service's.
    virtual bool handle(Connection& /*connection*/, const Message& /*message*/) { return false; }
    // A command's request for this port, by a peer that may use it. The service answers with send_json(), now or
    // later. An exception becomes the answer {"error": what}. False if the command is not this service's.
    virtual bool control(Connection& /*connection*/, std::uint64_t /*id*/, const nlohmann::json& /*request*/)
    {
        return false;
    }
    // A connection that had said hello to this port has ended.
    virtual void disconnected(Connection& /*connection*/) {}

    // The store has already been told to drop what the notice names.
    virtual void noticed(const Notice& /*notice*/) {}
    // The port has changed or the SM has restarted: the store is flushed, and the SA may have forgotten us.
    virtual void port_was_reset() {}
    // An audit found that the SA's answer to `asked` is not the one stored under `key`. A flush follows.
    virtual void audit_failed(const QueryKey& /*asked*/, const QueryKey& /*key*/) {}
    // An audit or a table fetch is ending, so lookups that wait for one can go on in the next round.
    virtual void store_updated() {}
    // A new configuration has been read, but the store still has the old policy.
    virtual void policy_will_change() {}
    virtual void reconfigured() {}
    // Once a second.
    virtual void tick() {}
    // The agent is exiting, and waits up to a second for what is asked of the SA now.
    virtual void stopping() {}

    // An idle self-started agent stays while this holds.
    virtual bool has_duties() const { return false; }
    // Keeps the subscription up, even with nothing cached.
    virtual bool wants_notices(Topic /*topic*/) const { return false; }
    // Adds fields to the port's object in `sacache status`.
    virtual void describe(nlohmann::json& /*port*/) const {}
};

} // namespace sacache
