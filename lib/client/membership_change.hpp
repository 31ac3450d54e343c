#pragma once

#include "client/client.hpp"
#include "mad/member_rules.hpp"
#include "proto/hold_file.hpp"

namespace sacache {

// What a Submission of MessageType::membership carries besides the request.
struct MembershipTicket {
    enum Flag : std::uint32_t {
        // Of a leave: its sender was granted what it leaves, so it succeeds whatever the agent remembers.
        was_held = 1 << 8,
    };

    // These and Submission::refresh.
    std::uint32_t flags = 0;
    // The HolderId. Zero for a leave by a process that has never joined.
    std::uint64_t token = 0;
    Serial serial = 0;
};

// One join or leave of this process, from its sending to its end. It keeps the process's hold file true, and decides
// what to do when no agent takes the request. The holds themselves are process-wide, and outlive any port or Client.
// Make each call under a lock that the fork handlers take, so that no child inherits half a change.
class MembershipChange {
public:
    enum class Detour {
        // The caller sends it to the SA, and reports the outcome.
        wire,
        // It has ended, with local_response().
        answered,
        // It has ended, as if the SA had not answered.
        timed_out,
    };

    // Empty if it is not to be counted, and goes to the wire as it is.
    static std::optional<MembershipChange> begin(Client& client, MadView request);

    const MembershipTicket& ticket() const { return ticket_; }
    bool is_join() const { return request_.is_join(); }

    // For a request that no agent has taken, or that one has abandoned.
    // `turn` must stay open until the request is on the wire: it keeps other processes' joins behind a leave.
    Detour bypass(Client& client, bool agent_may_act, Fd& turn);
    MemberResponse local_response(MadView request, const PortState& port, bool padded) const;

    // One of these ends it, unless bypass() has. withdraw() is for MessageType::uncounted.
    void answered(MadView response);
    void timed_out();
    void withdraw();

private:
    MembershipChange(const MemberRequest& request, const MembershipTicket& ticket) : request_(request), ticket_(ticket)
    {
    }
    bool begin_join(const Client& client);
    void begin_leave(const Client& client);
    Detour bypass_join(const Client& client, bool agent_may_have_it);
    Detour bypass_leave(const Client& client, bool expects_agent, Fd& turn);
    void end_join(const Member* granted, bool may_have_worked);
    void end_leave(bool succeeded);

    MemberRequest request_;
    MembershipTicket ticket_;
    bool on_wire_ = false;
    // What is known of the group and the port's state in it, for a leave that is answered here.
    Member group_;
    std::uint16_t local_status_ = 0;
};

} // namespace sacache
