// What became of a request and why, as `sacache report` counts it and `sacache trace` shows it.
#pragma once

#include "proto/messages.hpp"

namespace sacache {

enum class Verdict : std::uint8_t {
    hit,
    // It shared another request's query.
    merged,
    // The agent asked the SA for it.
    miss,
    // Its sender asked the SA.
    passed,
    // These two went to the SA under `observe`. With `cached` the first would not have.
    would_hit,
    would_miss,
    // The agent asked for no program.
    own,
};
inline constexpr std::array verdict_names{"hit", "merged", "miss", "passed", "would_hit", "would_miss", "own"};

// Why a request goes to the SA.
enum class Reason : std::uint8_t {
    none,
    observed,

    first_asked,
    expired,
    dropped,
    failed_before,
    audit,
    refresh_rule,
    refresh_caller,
    join,
    leave,

    off_rule,
    off_caller,
    unshared_rule,
    no_agent,
    unrecorded,

    attribute,
    method,
    other_source,
    other_destination,
    group_member,
    other_port,
    not_to_sa,
    unusual,
    unanswerable,

    retry,
    warm,
    table,
    subscription,
    sharing,
    group_upkeep,
    health,
    other,
};

struct ReasonText {
    // For JSON and for labels.
    const char* name;
    const char* explanation;
};
inline constexpr std::array<ReasonText, raw(Reason::other) + 1> reason_texts{{
    {"", ""},
    {"observed", "observed; would have been a hit"},

    {"first_asked", "first asked"},
    {"expired", "the answer had expired"},
    {"dropped", "the answer had been flushed, evicted or outdated"},
    {"failed_before", "the last answer was an error or empty"},
    {"audit", "audit"},
    {"refresh_rule", "refresh"},
    {"refresh_caller", "refresh, as the program chose"},
    {"join", "a join that the port needed"},
    {"leave", "a leave by the last holder"},

    {"off_rule", "off"},
    {"off_caller", "off, as the program chose"},
    {"unshared_rule", "not shared"},
    {"no_agent", "the agent declined it or was too slow"},
    {"unrecorded", "passed, with no record of why"},

    {"attribute", "not cacheable: its attribute"},
    {"method", "not cacheable: its method"},
    {"other_source", "not cacheable: not from this port"},
    {"other_destination", "not cacheable: multicast or off the subnet"},
    {"group_member", "not cacheable: not about one whole group"},
    {"other_port", "not cacheable: no valid join or leave of this port"},
    {"not_to_sa", "not cacheable: not addressed to the SA"},
    {"unusual", "not cacheable: an SM_Key, or an unusual header or mask"},
    {"unanswerable", "not cacheable: no timeout, or RMPP in the program"},

    {"retry", "sent again by the agent"},
    {"warm", "warm"},
    {"table", "a whole table, after many misses"},
    {"subscription", "subscription"},
    {"sharing", "to learn whether ServiceIDs share answers"},
    {"group_upkeep", "upkeep of multicast memberships"},
    {"health", "a health check"},
    {"other", "the agent's other work"},
}};

// One line of `sacache trace`.
struct TracedRequest {
    static constexpr Nanos unknown_latency = -1;

    // When it was sent.
    Nanos time = 0;
    Nanos latency = unknown_latency;
    char program[sizeof Caller::program] = {};
    // Empty unless a rule is the reason.
    char rule[sizeof Rule::name] = {};
    pid_t pid = 0;
    uid_t user = 0;
    Route route;
    Lid lid{};
    Lid sm_lid{};
    // Zero if no response was seen. `response` has the start of a longer one.
    std::uint32_t response_length = 0;
    // A positive errno.
    std::uint16_t error = 0;
    Origin origin = Origin::umad;
    Verdict verdict = Verdict::hit;
    Reason reason = Reason::none;
    std::uint8_t unused[7] = {};
    SaPacket request{};
    SaPacket response{};
};

// The body of MessageType::traced starts with this, and any number of TracedRequests follow.
struct TraceHeader {
    // Since the last message.
    std::uint64_t lost = 0;
};

} // namespace sacache
