#pragma once

#include "client/client.hpp"

#include <boost/intrusive/set.hpp>
#include <poll.h>

namespace sacache {

// A request that the agent has to answer. Whoever makes one derives from it and owns it.
struct Forwarded {
    using Hook = boost::intrusive::set_member_hook<>;

    MessageType type = MessageType::query;
    Submission submission;

    // The forwarder's.
    std::uint64_t id = 0;
    Millis deadline = 0;
    Hook id_link;
    Hook deadline_link;
};

// Hands requests to the agent, and sees to it that each ends in time whatever becomes of the agent. It never waits:
// its owner polls what plan() says, and calls pump(). Only an agent that fails to answer a ping is given up, never one
// whose SA is slow, since resending would feed the storm.
class Forwarder {
public:
    // Each request ends in exactly one of the first three calls, and is the listener's again from then on.
    class Listener {
    public:
        virtual void answered(Forwarded& request, const Message& reply) = 0;
        // The agent declined it, died or stood still. If it was `sent`, the agent may have acted on it, or may yet.
        virtual void abandoned(Forwarded& request, bool sent) = 0;
        virtual void timed_out(Forwarded& request) = 0;
        // A message with id 0.
        virtual void told(const Message& /*message*/) {}

    protected:
        ~Listener() = default;
    };

    struct Plan {
        // Its fd is negative if there is nothing to poll.
        pollfd socket{-1, 0, 0};
        // On the precise clock.
        Millis wake_at = forever;
    };

    Forwarder(Client& client, Listener& listener) : client_(client), listener_(listener) {}

    // False if there is no agent to take it. Starts one if need be. The listener may be called for other requests.
    bool submit(Forwarded& request);
    void withdraw(Forwarded& request);

    void pump();
    Plan plan() const;
    bool is_idle() const { return by_id_.empty(); }

    // Abandons the requests that the agent has not been sent yet.
    void abandon_unsent();
    // Needs the requests withdrawn.
    void after_fork_in_child();

private:
    template <auto field>
    struct KeyOf {
        using type = std::remove_cvref_t<decltype(Forwarded{}.*field)>;
        const type& operator()(const Forwarded& request) const { return request.*field; }
    };
    template <Forwarded::Hook Forwarded::*hook, auto field>
    using Index = boost::intrusive::multiset<Forwarded, boost::intrusive::member_hook<Forwarded, Forwarded::Hook, hook>,
                                             boost::intrusive::key_of_value<KeyOf<field>>>;

    bool has_unsent() const { return !by_id_.empty() && by_id_.rbegin()->id >= first_unsent_; }
    Millis ping_due() const;
    bool agent_is_back();
    void send_unsent();
    void receive(Millis now, bool until_empty);
    void dispatch(const Message& message);
    void lose_connection();
    void watch_agent(Millis now);
    void expire(Millis now);
    void abandon_from(std::uint64_t first, std::uint64_t end);

    Client& client_;
    Listener& listener_;
    Index<&Forwarded::id_link, &Forwarded::id> by_id_;
    Index<&Forwarded::deadline_link, &Forwarded::deadline> by_deadline_;
    std::uint64_t next_id_ = 1;
    std::uint64_t first_unsent_ = 1;

    // The shortest timeout among the requests since we were last idle.
    Millis timeout_ = forever;
    Millis quiet_since_ = 0;
    // Zero while no ping is out.
    Millis pinged_at_ = 0;
    Millis verdict_due_ = 0;
    // The agent stood still, and has not spoken since.
    bool stalled_ = false;
    bool has_spoken_ = false;
    bool was_refused_ = false;
};

} // namespace sacache
