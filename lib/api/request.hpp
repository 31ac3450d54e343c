#pragma once

#include "client/forwarder.hpp"

namespace sacache {

class Session;

// How a request ended.
struct Reply {
    // A negative errno if there is no response.
    int error = 0;
    MadView response{Bytes{}};

    // Zero if the response has a record; otherwise a negative errno for what went wrong.
    int outcome() const;
};

// A request to the SA that is under way, through the agent or on the wire. Its maker derives from it.
struct Request : Forwarded {
    enum class Way { agent, wire, ended };

    // Both are called with the session's lock held. After this one the request is its maker's again.
    virtual void end(Session& session, const Reply& reply) = 0;
    // The agent has not answered it: it said `instead`, or else nothing. Where does it go now?
    virtual Way redirect(Session& /*session*/, const Message* /*instead*/, bool /*agent_may_act*/) { return Way::wire; }

    // It must not take effect twice.
    bool send_only_once = false;
    // Closed once it is on the wire.
    Fd turn;
    // On the precise clock.
    Millis due = 0;
    // Its place while it waits for its turn, and while it is on the wire.
    Hook queue_link;
    // Among all of the session's.
    Hook session_link;

    // Sets the timeouts for a send at `now`.
    void budget_from(Millis now)
    {
        constexpr Millis max_try = 1'000;
        submission.budget = std::max<Millis>(due - now, 1);
        submission.timeout = send_only_once ? submission.budget : std::min(submission.budget, max_try);
    }

protected:
    ~Request() = default;
};

struct DueSooner {
    bool operator()(const Request& a, const Request& b) const { return a.due < b.due; }
};

template <Request::Hook Request::*hook>
using RequestsByDue = boost::intrusive::multiset<Request, boost::intrusive::member_hook<Request, Request::Hook, hook>,
                                                 boost::intrusive::compare<DueSooner>>;
using RequestQueue = RequestsByDue<&Request::queue_link>;

inline Millis due_after(unsigned timeout_ms, Millis start = precise_now())
{
    constexpr Millis by_default = 7'000;
    // One more, because the clock is read in whole milliseconds and a timeout must not come early.
    return start + (timeout_ms ? timeout_ms : by_default) + 1;
}

inline int Reply::outcome() const
{
    if (error)
        return error;
    if (response.is_busy())
        return -EBUSY;
    if (response.status() == sa_status(UMAD_SA_STATUS_NO_RECORDS))
        return -ENXIO;
    return response.status() == 0 ? 0 : -EREMOTEIO;
}

} // namespace sacache
