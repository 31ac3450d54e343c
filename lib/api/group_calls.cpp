// Joining and leaving multicast groups.
#include "api/arguments.hpp"
#include "api/countdown.hpp"
#include "api/session.hpp"
#include "base/thread_guards.hpp"
#include "client/membership_change.hpp"

namespace sacache {
namespace {

class GroupRequest final : public Request {
public:
    // Waits for the SA's word, or the agent's. Returns zero or a negative errno.
    int run(Session& session, std::uint8_t method, const sacache_membership& membership)
    {
        const Session::Visit visit(session);
        {
            const LockGuard held(session.lock());
            if (const int error = held ? begin(session, method, membership) : -EDEADLK)
                return error;
        }
        countdown_.add();
        countdown_.wait_until_at_most(0);
        return result_;
    }

    const Member& record() const { return record_; }

private:
    int begin(Session& session, std::uint8_t method, const sacache_membership& membership)
    {
        Client& client = session.client();
        const bool is_off = client.mode() == Mode::off;
        if (!is_off)
            client.sync(coarse_now());
        MemberRequest asked{method, membership.mask | member_mask::change, load<Member>(&membership.record)};
        if (!(membership.mask & UMAD_SA_MCM_COMP_MASK_PORT_GID))
            asked.member = asked.member.with_port(client.port().gid());
        if (!(membership.mask & UMAD_SA_MCM_COMP_MASK_JOIN_STATE))
            asked.member = asked.member.with_state(JoinState::bit(0));

        type = MessageType::membership;
        submission.mad = asked.packet();
        due = due_after(membership.timeout_ms);
        // A second one would create a second group.
        send_only_once = asked.member.mgid().is_zero();
        if (!is_off)
            change_ = MembershipChange::begin(client, MadView(submission.mad));
        if (change_)
            carry(change_->ticket());
        const int error = session.start(*this, change_ ? Way::agent : Way::wire);
        if (error && change_)
            change_->withdraw();
        return error;
    }

    void carry(const MembershipTicket& ticket)
    {
        submission.flags = ticket.flags;
        submission.token = ticket.token;
        submission.serial = ticket.serial;
    }

    Way redirect(Session& session, const Message* instead, bool agent_may_act) override
    {
        if (!change_)
            return Way::wire;
        if (instead && instead->type == MessageType::uncounted) {
            change_->withdraw();
            change_.reset();
            return Way::wire;
        }
        const bool was_unknown = instead && instead->type == MessageType::holder_unknown;
        if (was_unknown && change_->retry()) {
            carry(change_->ticket());
            return Way::agent;
        }

        const auto detour = change_->bypass(session.client(), agent_may_act && !was_unknown, turn);
        if (detour == MembershipChange::Detour::wire)
            return Way::wire;
        const MemberResponse response = change_->local_response(MadView(submission.mad), session.client().port(), true);
        change_.reset();
        session.ended(*this, detour == MembershipChange::Detour::answered ? Reply{0, MadView(response.bytes())}
                                                                          : Reply{-ETIMEDOUT});
        return Way::ended;
    }

    void end(Session& /*session*/, const Reply& reply) override
    {
        if (change_)
            reply.error ? change_->timed_out() : change_->answered(reply.response);
        result_ = reply.outcome();
        if (result_ == 0)
            record_ = reply.response.record<Member>();
        countdown_.finish_one();
    }

    std::optional<MembershipChange> change_;
    Countdown countdown_;
    int result_ = 0;
    Member record_;
};

int change_membership(sacache_port* port, std::uint8_t method, const sacache_membership* membership,
                      umad_sa_mcmember_record* granted)
{
    if (const int error = port ? check_input(membership) : -EINVAL)
        return error;
    if (membership->reserved)
        return -E2BIG;
    const Gid mgid = load<Gid>(membership->record.mgid);
    if (!RecordType::of(UMAD_SA_ATTR_MCMEMBER_REC)->selected_bits(membership->mask) ||
        !(mgid.is_multicast() || (mgid.is_zero() && method == UMAD_METHOD_SET)))
        return -EINVAL;

    const ErrnoCancelGuard errno_guard;
    GroupRequest request;
    const int result = request.run(Session::of(port), method, *membership);
    if (result == 0 && granted)
        *granted = request.record().wire;
    return result;
}

} // namespace
} // namespace sacache

int sacache_join(sacache_port* port, const sacache_membership* membership, umad_sa_mcmember_record* granted)
{
    return sacache::change_membership(port, UMAD_METHOD_SET, membership, granted);
}

int sacache_leave(sacache_port* port, const sacache_membership* membership)
{
    return sacache::change_membership(port, UMAD_SA_METHOD_DELETE, membership, nullptr);
}
