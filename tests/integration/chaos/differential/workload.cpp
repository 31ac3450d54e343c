#include "integration/chaos/differential/workload.hpp"

#include "support/fake/subnet.hpp"

#include <random>

namespace sacache::test {
namespace {

using Kind = Operation::Kind;

struct Condition {
    const char* name;
    Fault fault;
    bool restarts = false;
};

// So many consecutive seeds begin with each of these once.
const std::array<Condition, 9> conditions{{
    {"fast", {}},
    {"slow", {.delay = 50ms}},
    {"very slow", {.delay = 600ms}},
    {"overloaded", {.service_time = 10ms, .max_wait = 300ms}},
    {"silent", {.silent = true}},
    {"BUSY", {.busy = true}},
    {"restarting", {.silent = true}, true},
    {"refusing tables", {.refuses_tables = true}},
    {"slow to build tables", {.table_delay = 3s}},
}};
const Condition untrusting{"dropping untrusted queries", {.trust_key = 1}};

// Longer than the audit interval that the test sets, so that an idle phase lets an audit fall due.
constexpr Duration phase_length = 1400ms;
// For a killed program's successor to start.
constexpr Duration start_time = 200ms;
// To lower ones the SA would choose the small partition, where ibacm wants the default one.
constexpr int first_peer = small_partition_hosts;

class Generator {
public:
    Generator(Workload& workload, unsigned seed) : workload_(workload), random_(seed)
    {
        workload.has_flow_control = below(4) != 0;
        // Hits pay for extra load, so only a round that has few can show it.
        const bool has_hits = below(2);
        add_phase(conditions[0], 600ms, has_hits);
        add_phase(conditions[seed % conditions.size()], phase_length, has_hits);
        add_phase(below(10) ? conditions[below(conditions.size())] : untrusting, phase_length, has_hits);
        add_phase(conditions[0], 800ms, has_hits);
        add_memberships();
        add_events();
        std::ranges::stable_sort(workload.operations, {}, &Operation::at);
        std::ranges::stable_sort(workload.events, {}, &Event::at);
    }

private:
    int below(size_t limit) { return static_cast<int>(random_() % limit); }
    int any_peer() { return first_peer + below(workload_hosts - first_peer); }
    Duration within(Duration from, Duration until) { return from + Duration(below((until - from).count())); }

    void add(Operation operation)
    {
        const FrontEnd front_end = seats.at(operation.seat);
        if (front_end != FrontEnd::ibacm)
            operation.retries = below(2);
        if (front_end == FrontEnd::preload && below(4) == 0) {
            operation.timeout = 500ms;
            operation.retries = 2;
        }
        workload_.operations.push_back(operation);
    }

    void add_lookup(Duration at, int host, uint64_t service_id = 0)
    {
        add({at, below(seats.size()), Kind::lookup, host, service_id});
    }

    void add_phase(const Condition& condition, Duration length, bool has_hits)
    {
        const Duration from = workload_.phases.empty() ? 0ms : workload_.length();
        Phase phase{from, from + length, condition.name, "", condition.fault, condition.restarts};
        const bool is_idle = !workload_.phases.empty() && below(8) == 0;
        for (int count = is_idle ? 0 : 1 + below(2); count > 0; --count)
            phase.programs += (phase.programs.empty() ? "" : " and ") + add_lookups(phase, has_hits);
        if (is_idle)
            phase.programs = "idle";
        workload_.phases.push_back(phase);
    }

    // Returns the name of the habit that it chose.
    std::string add_lookups(const Phase& phase, bool has_hits)
    {
        const auto repeat = [&](int per_second, const auto& add_one) {
            for (auto count = per_second * (phase.until - phase.from) / 1s; count > 0; --count)
                add_one(within(phase.from, phase.until));
        };
        const int dead_peer = workload_hosts + below(100);
        switch (below(has_hits ? 7 : 5)) {
        case 0:
            repeat(40, [&](Duration at) { add_lookup(at, first_peer + below(16), ++last_service_id_); });
            return "one-off ServiceIDs";
        case 1:
            repeat(100, [&](Duration at) { add_lookup(at, dead_peer); });
            return "a dead peer";
        case 2:
            for (int count = 0; count < 360; ++count)
                add_lookup(phase.from + 300ms, any_peer(), 1 + below(32));
            return "a burst";
        case 3:
            repeat(5, [&](Duration at) { add_lookup(at, any_peer()); });
            return "a trickle";
        case 4:
            repeat(100, [&](Duration at) { add_lookup(at, any_peer(), below(3)); });
            return "many peers";
        default:
            repeat(100, [&](Duration at) { add_lookup(at, first_peer + below(8), below(2)); });
            return "a few peers";
        }
    }

    // Programs share a few groups, and each joins and leaves in turn.
    void add_memberships()
    {
        constexpr int groups = 3;
        for (int seat = 0; seats.at(seat) != FrontEnd::ibacm; ++seat) {
            std::array<uint8_t, groups> held{};
            for (auto at = within(0ms, 400ms); at < workload_.length(); at += within(100ms, 1200ms)) {
                const int group = below(groups);
                const uint8_t wanted =
                    below(4) ? UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER : UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER;
                uint8_t& state = held.at(group);
                if (workload_.phase_at(at).programs == "idle")
                    continue;
                add({at, seat, state ? Kind::leave : Kind::join, group, 0, state ? state : wanted});
                state = state ? 0 : wanted;
            }
        }
    }

    void add_events()
    {
        for (int count = below(4); count > 0; --count) {
            const Event kill{within(300ms, workload_.length()), Event::Kind::kill, below(seats.size())};
            workload_.events.push_back(kill);
            std::erase_if(workload_.operations, [&](const Operation& operation) {
                return operation.seat == kill.seat && operation.at >= kill.at && operation.at < kill.at + start_time;
            });
        }
        if (below(2))
            workload_.events.push_back(
                {within(300ms, workload_.length() - 1500ms), Event::Kind::stop_agent, 0, within(200ms, 1500ms)});
    }

    Workload& workload_;
    std::mt19937 random_;
    uint64_t last_service_id_ = 0x1000;
};

} // namespace

const char* name_of(FrontEnd front_end)
{
    return front_end == FrontEnd::preload ? "preload" : front_end == FrontEnd::api ? "api" : "ibacm";
}

Request Operation::request() const
{
    const RawGid self = rig_host(0).gid();
    Request request = kind == Kind::lookup ? path_by_gid(self, rig_host(target).gid())
                      : kind == Kind::join ? Board::join(target, self, join_state)
                                           : leave_request(test_mgid(target), self, join_state);
    if (service_id)
        request.add_components(path_mask::service_id).path().service_id = htobe64(service_id);
    request.timeout_ms = static_cast<int>(timeout.count());
    request.retries = retries;
    return request;
}

std::string Operation::text() const
{
    const std::string what =
        kind == Kind::lookup
            ? "a lookup of host " + std::to_string(target) + " with ServiceID " + std::to_string(service_id)
            : (kind == Kind::join ? "a join" : "a leave") + (" of group " + std::to_string(target)) + " as " +
                  std::to_string(join_state);
    return what + " at " + std::to_string(at.count()) + " ms by seat " + std::to_string(seat) + " (" +
           name_of(seats.at(seat)) + ", " + std::to_string(retries + 1) + " x " + std::to_string(timeout.count()) +
           " ms)";
}

Workload::Workload(unsigned seed)
{
    const Generator generator(*this, seed);
}

const Phase& Workload::phase_at(Duration time) const
{
    const auto found = std::ranges::find_if(phases, [&](const Phase& phase) { return time < phase.until; });
    return found == phases.end() ? phases.back() : *found;
}

} // namespace sacache::test
