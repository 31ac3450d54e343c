// Joining and leaving multicast groups.
#include "api/arguments.hpp"
#include "api/countdown.hpp"
#include "api/session.hpp"
#include "base/thread_guards.hpp"

namespace sacache {
namespace {

class GroupRequest final : public ApiRequest {
public:
    // Waits for the SA's answer, or the agent's. Returns zero or a negative errno.
    int run(Session& on, std::uint8_t method, const sacache_membership& membership)
    {
        const Session::Visit visit(on);
        {
            const LockGuard held(on.lock());
            if (const int error = held ? begin(on, method, membership) : -EDEADLK)
                return error;
        }
        countdown_.add();
        countdown_.wait_until_at_most(0);
        return result_;
    }

    const Member& record() const { return record_; }

private:
    int begin(Session& on, std::uint8_t method, const sacache_membership& membership)
    {
        Client& client = on.client();
        const bool is_off = client.mode() == Mode::off;
        if (!is_off)
            client.sync(coarse_now());
        MemberRequest asked{method, membership.mask | member_mask::change, load<Member>(&membership.record)};
        if (!(membership.mask & UMAD_SA_MCM_COMP_MASK_PORT_GID))
            asked.member = asked.member.with_port(client.port().gid());
        if (!(membership.mask & UMAD_SA_MCM_COMP_MASK_JOIN_STATE))
            asked.member = asked.member.with_state(JoinState::bit(0));

        submission.mad = asked.packet();
        due = due_after(membership.timeout_ms);
        // A second one would create a second group.
        send_only_once = asked.member.mgid().is_zero();
        if (!is_off)
            change = MembershipChange::begin(client, MadView(submission.mad));
        const int error = on.start(*this, change ? Way::agent : Way::wire);
        if (error && change)
            change->withdraw();
        return error;
    }

    void end(int outcome, MadView response) override
    {
        result_ = outcome;
        record_ = response.record<Member>();
        countdown_.finish_one();
    }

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
