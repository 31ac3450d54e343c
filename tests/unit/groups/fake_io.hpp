// The ledger's I/O in memory: a clock, a journal, and the model SA behind a wire that loses MADs.
#pragma once

#include "agent/groups/journal_format.hpp"
#include "agent/groups/ledger.hpp"
#include "support/fake/model_sa.hpp"

#include <bit>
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

// The model SA in the ledger's types. Its subnet is our port and one other.
class LedgerSa {
public:
    LedgerSa() { model_.mimic_group_leak(); }

    GroupOutcome serve(const MemberRequest& request)
    {
        const Bytes answer = model_.answer(0, std::bit_cast<umad_sa_packet>(request.packet()));
        if (const uint16_t status = be16toh(read_at<umad_hdr>(answer).status))
            return {.status = status};
        return {.record = read_at<Member>(answer, test::sa_header_size)};
    }

    // The other port makes the group, and stays a full member.
    void create(const Gid& mgid, Lid wish)
    {
        MemberRequest join = model_join(is_assigned_by_sa(mgid) ? Gid{} : mgid);
        join.member = join.member.with_port(Gid::of(model_port.prefix(), Guid{other_guid})).with_mlid(wish);
        if (serve(join).record.mgid() != mgid)
            throw std::logic_error("the SA did not make that group");
    }
    void restart() { model_.restart(); }

    unsigned state(const Gid& mgid) const { return model_.join_state(std::bit_cast<RawGid>(mgid), 0); }
    Lid mlid(const Gid& mgid) const { return Lid{model_.mlid(std::bit_cast<RawGid>(mgid))}; }
    std::size_t group_count() const { return model_.group_count(); }

private:
    static constexpr std::uint64_t other_guid = 0x100003;

    ModelSa model_{{{raw(model_port.guid()), 1}, {other_guid, 2}}, 1};
};

class FakeIo final : public Ledger::Io {
public:
    enum class Delivery { answered, request_lost, response_lost, busy };

    explicit FakeIo(unsigned seed = 1) : random(seed) { start_agent(); }

    Millis now() const override { return now_; }
    Millis jitter(Millis shortest, Millis longest) override
    {
        return std::uniform_int_distribution<Millis>(shortest, longest)(random);
    }
    Gid port_gid() const override { return model_port; }
    void record(const StateChange& change) override
    {
        if (const auto* group = std::get_if<GroupState>(&change); group && !group->is_empty())
            is_shared[group->mgid()] = group->shared != GroupSharing::none;
        if (state.apply(change))
            std::ranges::copy(encode_journal_entry(change, BootId{}), std::back_inserter(journal_));
    }
    void ask(const GroupTransaction& transaction) override
    {
        last_send_ = std::max(last_send_, now_ + jitter(0, max_queue_time));
        events_.emplace(last_send_, [this, transaction] { send(transaction); });
    }
    void answer(std::uint64_t request, const GroupOutcome& outcome) override { on_answer(request, outcome); }

    // As by SIGKILL. The next one has only the journal's bytes.
    void kill_agent()
    {
        ledger.reset();
        events_.clear();
    }
    void start_agent()
    {
        state = parse_journal(journal_, BootId{}).state;
        journal_ = encode_journal(state, BootId{});
        ledger = std::make_unique<Ledger>(*this, McastState(state));
    }

    void pass(Millis span)
    {
        for (const Millis end = now_ + span;;) {
            const Millis due = ledger ? ledger->run() : forever;
            const Millis next_event = events_.empty() ? forever : events_.begin()->first;
            if (std::min(due, next_event) > end) {
                now_ = end;
                return;
            }
            now_ = std::max(now_, std::min(due, next_event));
            if (next_event <= now_)
                events_.extract(events_.begin()).mapped()();
        }
    }

    std::mt19937 random;
    LedgerSa sa;
    McastState state;
    std::unique_ptr<Ledger> ledger;
    std::vector<MemberRequest> sent;
    std::function<Delivery(const GroupTransaction&)> delivery_of = [](const GroupTransaction&) {
        return Delivery::answered;
    };
    std::function<void(std::uint64_t, const GroupOutcome&)> on_answer;

    // Called where the agent reads the hold files, and after the SA has been given a request.
    std::function<void()> read_notes = [] {};
    std::function<void()> after_send = [] {};
    Millis max_queue_time = 0;
    Millis latency = 1;
    // As last recorded, even if the group has been forgotten since.
    std::map<Gid, bool> is_shared;

private:
    void send(const GroupTransaction& transaction)
    {
        if (transaction.request.is_leave())
            read_notes();
        if (!ledger->may_send(transaction))
            return ledger->on_response(transaction, {GroupOutcome::Kind::declined});
        sent.push_back(transaction.request);
        const Delivery delivery = delivery_of(transaction);
        GroupOutcome outcome{.status = UMAD_STATUS_BUSY};
        if (delivery == Delivery::answered || delivery == Delivery::response_lost)
            outcome = sa.serve(transaction.request);
        after_send();
        const bool is_lost = delivery == Delivery::request_lost || delivery == Delivery::response_lost;
        events_.emplace(now_ + (is_lost ? transaction.budget : latency + jitter(0, 4)), [=, this] {
            read_notes();
            ledger->on_response(transaction, is_lost ? GroupOutcome{GroupOutcome::Kind::timed_out} : outcome);
        });
    }

    Millis now_ = 1'000;
    Millis last_send_ = 0;
    std::vector<std::uint8_t> journal_;
    std::multimap<Millis, std::function<void()>> events_;
};

} // namespace sacache::test
