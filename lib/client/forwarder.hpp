#pragma once

#include "base/poll.hpp"
#include "base/sorted_by.hpp"
#include "client/client.hpp"

namespace sacache {

class Forwarder;

// A request that the agent has to answer. Destroying it cancels it.
class Forwarded {
public:
    Forwarded() = default;
    Forwarded(const Forwarded&) = delete;
    Forwarded& operator=(const Forwarded&) = delete;

    void cancel();

    MessageType type = MessageType::query;
    Submission submission;

protected:
    ~Forwarded() { cancel(); }

private:
    friend class Forwarder;

    Forwarder* forwarder_ = nullptr;
    std::uint64_t id_ = 0;
    Millis deadline_ = 0;
    SetHook id_link_;
    SetHook deadline_link_;
};

// Hands requests to the agent, and sees to it that each ends in time whatever becomes of the agent. It never waits:
// its owner waits as wait() says, and calls pump(). Only an agent that fails to answer a ping is given up, never one
// whose SA is slow, since resending would add to its load.
class Forwarder {
public:
    // Each request ends in exactly one of the first three calls, and is the listener's again from then on.
    class Listener {
    public:
        virtual void answered(Forwarded& request, const Message& reply) = 0;
        // The agent declined it, died or stalled. If it was `sent`, the agent may have acted on it, or may yet.
        virtual void abandoned(Forwarded& request, bool sent) = 0;
        virtual void timed_out(Forwarded& request) = 0;
        // A message with id 0.
        virtual void told(const Message& /*message*/) {}

    protected:
        ~Listener() = default;
    };

    Forwarder(Client& client, Listener& listener) : client_(client), listener_(listener) {}

    // False if there is no agent to take it. Starts one if need be. The listener may be called for other requests.
    bool submit(Forwarded& request);

    void pump();
    Wait wait() const;
    bool is_idle() const { return count_ == 0; }
    bool has_unsent() const { return !by_id_.empty() && by_id_.rbegin()->id_ >= first_unsent_; }
    std::size_t size() const { return count_; }

    // Abandons the requests that the agent has not been sent yet.
    void abandon_unsent();
    // Needs the requests cancelled.
    void after_fork_in_child();

private:
    friend class Forwarded;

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
    SortedBy<Forwarded, &Forwarded::id_link_, &Forwarded::id_> by_id_;
    SortedBy<Forwarded, &Forwarded::deadline_link_, &Forwarded::deadline_> by_deadline_;
    std::size_t count_ = 0;
    std::uint64_t next_id_ = 1;
    std::uint64_t first_unsent_ = 1;

    // The shortest timeout among the requests since we were last idle.
    Millis timeout_ = forever;
    Millis quiet_since_ = 0;
    // Zero while no ping is out.
    Millis pinged_at_ = 0;
    Millis give_up_at_ = 0;
    // The agent did not answer a ping, and has sent nothing since.
    bool stalled_ = false;
    bool has_replied_ = false;
    bool was_refused_ = false;
};

} // namespace sacache
