#include "integration/chaos/differential/judge.hpp"

namespace sacache::test {
namespace {

using State = Result::State;
using Kind = Operation::Kind;

// A table costs the SA as much as one query for so many of its records.
constexpr size_t records_per_query = 40;
// How far the two hosts may drift apart, and how much of its time the wire must have left over.
constexpr Duration margin = 300ms;
// The pause after BUSY doubles from 25 ms, and ibacm has 2 s.
constexpr size_t max_tries_while_busy = 7;

// The SA's own word. On the wire one program's leave evicts the others, so their leaves are refused.
bool is_answered(const Operation& operation, const Result& result)
{
    return result.state == State::succeeded || result.state == State::no_path ||
           (operation.kind == Kind::leave && result.state == State::refused);
}

std::string text_of(const Result& result)
{
    constexpr std::array names{"is not sent", "hangs",     "succeeds", "finds no path", "is refused",
                               "gets BUSY",   "times out", "fails",    "is killed"};
    const State state = result.state;
    return names.at(static_cast<size_t>(state)) +
           (state == State::pending ? "" : " after " + std::to_string((result.done - result.sent).count()) + " ms") +
           (state == State::failed || state == State::refused ? " with " + std::to_string(result.error) : "");
}

class Judge {
public:
    Judge(const Workload& workload, TestedHost& wire, TestedHost& cached, const std::vector<Stall>& stalls)
        : workload_(workload), wire_(wire), cached_(cached), stalls_(stalls)
    {
    }

    Verdict run()
    {
        for (size_t index = 0; index < workload_.operations.size(); ++index) {
            check_answer(workload_.operations[index], cached_.result(index));
            check_success(workload_.operations[index], wire_.result(index), cached_.result(index));
        }
        check_success_under_overload();
        check_load();
        verdict_.membership = cached_.evictions();
        return verdict_;
    }

private:
    void check_answer(const Operation& operation, const Result& result)
    {
        if (result.state == State::pending)
            verdict_.answers.push_back(operation.text() + " hangs");
        if (!is_answered(operation, result) || operation.kind == Kind::leave)
            return;
        ++verdict_.compared;
        if (!is_right(operation, result))
            verdict_.answers.push_back(operation.text() + " " + text_of(result) + ", which is not the SA's answer: " +
                                       to_hex(bytes_of(result.path)) + ", MLID " + std::to_string(result.mlid));
    }

    bool is_right(const Operation& operation, const Result& result)
    {
        Request request = operation.request();
        if (operation.kind == Kind::join)
            return result.mlid == be16toh(request.member().mlid);
        const Bytes answer = cached_.ask_sa(request);
        if (read_at<umad_hdr>(answer).status != 0)
            return result.state == State::no_path;
        return bytes_of(result.path) == bytes_of(read_at<ibv_path_record>(answer, sa_header_size));
    }

    void check_success(const Operation& operation, const Result& wire, const Result& cached)
    {
        if (cached.state == State::unsent || cached.state == State::killed || cached.state == State::pending ||
            !wire_had_margin(operation, wire, cached))
            return;
        ++verdict_.judged;
        // Flow control holds a request back untimed, so a success can come late.
        if (!is_answered(operation, cached) || cached.done - cached.sent > operation.budget() + margin)
            verdict_.success.push_back(operation.text() + " " + text_of(cached) + "; on the wire it " + text_of(wire));
    }

    // Whether the wire's success was sure to come, and owed nothing to luck or to the drift between the hosts.
    bool wire_had_margin(const Operation& operation, const Result& wire, const Result& cached) const
    {
        if (!is_answered(operation, wire) || std::chrono::abs(wire.sent - cached.sent) > margin / 2)
            return false;
        const Duration first = std::min(wire.sent, cached.sent);
        const Duration last = std::max(wire.sent, cached.sent) + operation.budget();
        const Duration delay = longest_delay(first, last);
        const Duration answered_try = std::max(first, wire.done - longest_delay(first, wire.done));
        if (may_lose(answered_try - margin, last))
            return false;

        Duration needed = std::max(wire.done - wire.sent, answered_try - first + delay) + margin;
        needed += stalled(first, last);
        // A client waits for a stopped agent for up to half of its time.
        for (const Event& event : workload_.events)
            if (event.kind == Event::Kind::stop_agent && event.at < last && event.at + event.length + margin > first)
                needed += operation.budget() / 2;
        return needed <= operation.budget();
    }

    Duration stalled(Duration from, Duration until) const
    {
        Duration sum{};
        for (const Stall& stall : stalls_)
            sum += std::max(std::min(stall.until, until) - std::max(stall.from, from), 0ms);
        return sum;
    }

    Duration longest_delay(Duration from, Duration until) const
    {
        Duration longest{};
        for (const Phase& phase : workload_.phases)
            if (phase.from <= until && phase.until >= from)
                longest = std::max(longest, std::chrono::ceil<Duration>(phase.fault.delay));
        return longest;
    }

    bool may_lose(Duration from, Duration until) const
    {
        return std::ranges::any_of(workload_.phases, [&](const Phase& phase) {
            return phase.is_lossy() && phase.from < until && phase.until + phase.fault.max_wait.value_or(0us) > from;
        });
    }

    // Which requests an overloaded SA drops is luck, but how many is not.
    void check_success_under_overload()
    {
        size_t on_wire = 0, with_cache = 0;
        for (size_t index = 0; index < workload_.operations.size(); ++index) {
            const Operation& operation = workload_.operations[index];
            const auto in_time = [&](const Result& result) {
                return is_answered(operation, result) && result.done - result.sent <= operation.budget();
            };
            if (workload_.phase_at(operation.at).fault.max_wait) {
                on_wire += in_time(wire_.result(index));
                with_cache += in_time(cached_.result(index));
            }
        }
        if (with_cache + 20 < on_wire / 2)
            verdict_.success.push_back("under overload " + std::to_string(with_cache) +
                                       " requests succeed in time, and on the wire " + std::to_string(on_wire));
    }

    void check_load()
    {
        const Load wire = wire_.load(), cached = cached_.load();
        verdict_.wire_load = wire.queries;
        verdict_.cached_load = cached.queries + cached.table_records / records_per_query;

        // The credit is for a table alone. A round is shorter than max_age, so there is one.
        const size_t credit = std::min<size_t>(cached.table_records, workload_hosts + 1) / records_per_query;
        const size_t drift = 10 + wire.queries / 20;
        const size_t allowed = std::max(wire.queries, tries_of_programs()) + unavoidable_repeats() + credit + drift;
        if (verdict_.cached_load > allowed)
            verdict_.load.push_back(by_phase(cached) + " queries and " + std::to_string(cached.table_records) +
                                    " records in tables, against " + by_phase(wire) + " queries on the wire; " +
                                    std::to_string(allowed) + " are allowed");

        // A first join is preceded by a query, and a killed program's groups are left for it.
        constexpr size_t subscriptions_and_probes = 40;
        if (cached.upkeep > 3 * wire.upkeep + subscriptions_and_probes)
            verdict_.load.push_back(std::to_string(cached.upkeep) +
                                    " requests about groups and subscriptions, against " + std::to_string(wire.upkeep) +
                                    " on the wire");
    }

    // What the programs asked for. It can exceed the wire's count, since which try a failing SA loses is luck, and the
    // kernel's flow control holds tries back.
    size_t tries_of_programs() const
    {
        size_t tries = 0;
        for (size_t index = 0; index < workload_.operations.size(); ++index) {
            const Operation& lookup = workload_.operations[index];
            const Result& cached = cached_.result(index);
            if (lookup.kind != Kind::lookup || cached.state == State::unsent)
                continue;
            const Result& timed = may_lose(lookup.at - margin, lookup.at + margin) ? cached : wire_.result(index);
            const Duration taken = timed.state == State::killed ? lookup.budget() : timed.done - timed.sent;
            tries += 1 + std::min<size_t>(lookup.retries, taken / lookup.timeout);
        }
        return tries;
    }

    // The queries that the docs concede beyond the programs' own.
    size_t unavoidable_repeats() const
    {
        size_t repeats = 0;
        for (size_t index = 0; index < workload_.operations.size(); ++index) {
            const Operation& lookup = workload_.operations[index];
            const Result& cached = cached_.result(index);
            if (lookup.kind != Kind::lookup)
                continue;
            // ibacm has no status for BUSY, so it asks again.
            if (seats.at(lookup.seat) == FrontEnd::ibacm && wire_.result(index).state == State::busy)
                repeats += max_tries_while_busy;
            // If the agent has sent a query and then stands still, the program must ask again to be answered in time.
            const bool was_stopped = std::ranges::any_of(workload_.events, [&](const Event& event) {
                return event.kind == Event::Kind::stop_agent && cached.sent <= event.at && cached.done > event.at;
            });
            repeats += was_stopped || stalled(cached.sent, cached.done) > margin / 3;
        }
        return repeats;
    }

    std::string by_phase(Load load) const
    {
        std::string text;
        for (const Phase& phase : workload_.phases)
            text += (text.empty() ? "" : " + ") + std::to_string(load.queries_by_phase[phase.from]);
        return text;
    }

    const Workload& workload_;
    TestedHost& wire_;
    TestedHost& cached_;
    const std::vector<Stall>& stalls_;
    Verdict verdict_;
};

} // namespace

Verdict judge(const Workload& workload, TestedHost& wire, TestedHost& cached, const std::vector<Stall>& stalls)
{
    return Judge(workload, wire, cached, stalls).run();
}

} // namespace sacache::test
