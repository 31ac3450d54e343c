#pragma once

#include "client/own_request.hpp"

namespace sacache {

class Session;
using Way = Resolver::Way;

// A call's request to the SA, from Session::start() to its end.
struct ApiRequest : OwnRequest {
    // Called with the session's lock held. `outcome` is zero if the response has a record, or a negative errno.
    virtual void end(int outcome, MadView response) = 0;

    Session* session = nullptr;
    SetHook session_link;
    // While it waits for room at the agent.
    SetHook waiting_link;

protected:
    ~ApiRequest() = default;

private:
    int transmit(const SaRequest& request, Millis timeout) final;
    void on_end(const SaReply& reply) final;
};

inline Millis due_after(unsigned timeout_ms, Millis start = precise_now())
{
    constexpr Millis by_default = 7'000;
    // One more, because the clock is read in whole milliseconds and a timeout must not come early.
    return start + (timeout_ms ? timeout_ms : by_default) + 1;
}

} // namespace sacache
