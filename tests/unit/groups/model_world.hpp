// A ledger's surroundings in memory: a clock, a journal, and an SA with OpenSM's rules and faults.
#pragma once

#include "agent/groups/journal_format.hpp"
#include "agent/groups/ledger.hpp"

#include <functional>
#include <memory>
#include <random>

namespace sacache::test {

inline Gid model_mgid(unsigned number)
{
    return Gid::of(0xff12'5aca'0000'0000, Guid{number});
}

inline const Gid model_port = Gid::of(link_local_prefix, Guid{0x100001});

inline MemberRequest model_join(const Gid& mgid, unsigned state = 1)
{
    return {UMAD_METHOD_SET, member_mask::whole,
            Member::of(mgid, model_port, JoinState(state)).with_pkey(PKey{0xffff})};
}

inline MemberRequest model_leave(const Gid& mgid, unsigned state = 1)
{
    return {UMAD_SA_METHOD_DELETE, member_mask::change, Member::of(mgid, model_port, JoinState(state))};
}

// It knows one port, and whether some other port is a full member.
class OnePortSa {
public:
    struct Group {
        Lid mlid{};
        unsigned state = 0;
        bool has_other_member = false;
    };

    GroupOutcome serve(const MemberRequest& request)
    {
        const auto found = groups.find(request.member.mgid());
        if (request.is_join())
            return join(request.member);
        if (found == groups.end() || found->second.state == 0)
            return {.status = request.is_leave() ? status_invalid_request : status_no_records};
        return request.is_leave() ? leave(request.member, found->second) : GroupOutcome{};
    }

    unsigned state(const Gid& mgid) const { return groups.contains(mgid) ? groups.at(mgid).state : 0; }

    Group& create(const Gid& mgid, Lid wish)
    {
        const auto is_taken = [&](Lid mlid) {
            return std::ranges::any_of(groups, [&](const auto& group) { return group.second.mlid == mlid; });
        };
        Lid mlid = wish >= first_multicast_lid && !is_taken(wish) ? wish : first_multicast_lid;
        while (is_taken(mlid))
            mlid = Lid(raw(mlid) + 1);
        return groups[mgid] = {mlid};
    }

    std::map<Gid, Group> groups;

private:
    GroupOutcome join(const Member& asked)
    {
        Gid mgid = asked.mgid();
        if (!groups.contains(mgid)) {
            if (!(asked.state().bits() & 9) || is_assigned_by_sa(mgid))
                return {.status = status_invalid_request};
            if (mgid.is_zero())
                mgid = Gid::of(0xff12'a01b'fe80'0000, Guid{++assigned_});
            create(mgid, asked.mlid());
        }
        Group& group = groups.at(mgid);
        group.state |= asked.state().bits();
        return {.record = asked.with_mgid(mgid).with_mlid(group.mlid).with_state(JoinState(group.state))};
    }

    GroupOutcome leave(const Member& asked, Group& group)
    {
        const unsigned bits = asked.state().bits();
        if (bits & ~group.state)
            return {.status = status_invalid_request};
        const unsigned remaining = group.state & ~bits;
        // OpenSM drops all the bits of a sole member that gives up the first, even if it keeps the last.
        const bool drops_all = !group.has_other_member && (bits & 1);
        group.state = drops_all ? 0 : remaining;
        const unsigned state = remaining & 9 || group.has_other_member ? group.state : 0;
        if (!(remaining & 9) && !group.has_other_member)
            groups.erase(asked.mgid());
        return {.record = asked.with_state(JoinState(state))};
    }

    std::uint64_t assigned_ = 0;
};

class ModelWorld final : public Ledger::World {
public:
    enum class Fate { answered, request_lost, response_lost, busy };

    explicit ModelWorld(unsigned seed = 1) : random(seed) { start_agent(); }

    Millis now() const override { return now_; }
    Millis jitter(Millis shortest, Millis longest) override
    {
        return std::uniform_int_distribution<Millis>(shortest, longest)(random);
    }
    Gid port_gid() const override { return model_port; }
    void record(const StateChange& fact) override
    {
        if (facts.apply(fact))
            std::ranges::copy(encode_journal_entry(fact, BootId{}), std::back_inserter(journal_));
    }
    void ask(const Exchange& exchange) override
    {
        sent.push_back(exchange.request);
        const Fate fate = fate_of(exchange);
        GroupOutcome outcome{.status = UMAD_STATUS_BUSY};
        if (fate == Fate::answered || fate == Fate::response_lost)
            outcome = sa.serve(exchange.request);
        const bool is_lost = fate == Fate::request_lost || fate == Fate::response_lost;
        in_flight_.emplace(now_ + (is_lost ? exchange.budget : jitter(1, 5)),
                           std::pair(exchange.key, is_lost ? GroupOutcome{GroupOutcome::Kind::timed_out} : outcome));
    }
    void answer(std::uint64_t request, const GroupOutcome& outcome) override { on_answer(request, outcome); }

    // As by SIGKILL. The next one has only the journal's bytes.
    void kill_agent()
    {
        ledger.reset();
        in_flight_.clear();
    }
    void start_agent()
    {
        facts = parse_journal(journal_, BootId{}).facts;
        journal_ = encode_journal(facts, BootId{});
        ledger = std::make_unique<Ledger>(*this, McastState(facts));
    }

    void pass(Millis span)
    {
        for (const Millis end = now_ + span;;) {
            const Millis due = ledger ? ledger->run() : forever;
            const Millis landing = in_flight_.empty() ? forever : in_flight_.begin()->first;
            if (std::min(due, landing) > end) {
                now_ = end;
                return;
            }
            now_ = std::max(now_, std::min(due, landing));
            if (landing <= now_) {
                const auto [key, outcome] = in_flight_.extract(in_flight_.begin()).mapped();
                ledger->on_response(key, outcome);
            }
        }
    }

    std::mt19937 random;
    OnePortSa sa;
    McastState facts;
    std::unique_ptr<Ledger> ledger;
    std::vector<MemberRequest> sent;
    std::function<Fate(const Exchange&)> fate_of = [](const Exchange&) { return Fate::answered; };
    std::function<void(std::uint64_t, const GroupOutcome&)> on_answer;

private:
    Millis now_ = 1'000;
    std::vector<std::uint8_t> journal_;
    std::multimap<Millis, std::pair<Gid, GroupOutcome>> in_flight_;
};

} // namespace sacache::test
