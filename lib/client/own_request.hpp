#pragma once

#include "client/resolver.hpp"

namespace sacache {

// A request that sacache makes itself, on behalf of a caller who has no MAD to send. Its wire is an SaEngine, for
// which the front end supplies transmit().
class OwnRequest : public Request, protected SaTransaction {
public:
    // Sends `submission.mad` through the agent, or else on the wire. The engine's owner then has to advance it.
    void start(Resolver& resolver, SaEngine& engine, Resolver::Way way);
    void cancel();

    // On the precise clock.
    Millis due = 0;
    Millis try_timeout = 1'000;
    // It must not take effect twice.
    bool send_only_once = false;
    // Whoever transmits it also repeats it, so the engine sends it again only after BUSY or a failed send.
    bool wire_retries = false;
    // The caller has asked for the wire.
    bool is_turned_off = false;

protected:
    ~OwnRequest() = default;

private:
    void use_wire() final;
    void on_reply(SaReply reply) final;
    std::uint64_t transaction() const { return reinterpret_cast<std::uintptr_t>(this); }
    void set_timeouts(Millis now);

    Resolver* resolver_ = nullptr;
    SaEngine* wire_ = nullptr;
    bool is_for_agent_ = false;
};

} // namespace sacache
