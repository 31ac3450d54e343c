// The administrator's rules, in the form in which the agent publishes them.
#pragma once

#include "base/clock.hpp"
#include "mad/equivalence.hpp"

#include <span>
#include <sys/types.h>

namespace sacache {

// `observe` is `off`, but the agent counts what `cached` would have saved.
enum class Mode : std::uint8_t { cached, refresh, off, observe };

constexpr bool bypasses_cache(Mode mode)
{
    return mode >= Mode::off;
}

// The way by which a request reaches sacache.
enum class Origin : std::uint8_t { umad, api, ibacm, kernel, rdmacm };
inline constexpr std::array origin_names{"umad", "api", "ibacm", "kernel", "rdmacm"};

// Who asks.
struct Caller {
    char program[64] = {};
    uid_t user = 0;
    Origin origin = Origin::umad;
    // Its groups are then those of this process, which are read only if a rule names a group.
    bool is_this_process = false;
    // Otherwise these, the primary one included. They must outlive each decision.
    std::span<const gid_t> groups{};

    bool is_in_group(gid_t group) const;
};

struct Decision {
    static constexpr std::int16_t no_rule = -1;

    Mode mode = Mode::cached;
    // False if each caller must get an answer of its own: it is neither stored nor merged.
    bool shared = true;
    std::int16_t rule = no_rule;
    Millis max_age = 0;

    bool uses_wire() const { return bypasses_cache(mode) || !shared; }
};

// It applies if all of its conditions hold.
struct Rule {
    enum Condition : std::uint8_t {
        on_program = 1 << 0,
        on_user = 1 << 1,
        on_origin = 1 << 2,
        on_pkey = 1 << 3,
        on_service_id = 1 << 4,
        on_qos_class = 1 << 5,
        // Only for a built-in rule: the query is not RDMA CM's to a port from 32768 up, where a job's ranks listen.
        unless_ephemeral_port = 1 << 6,
        on_group = 1 << 7,
    };

    // For people: `sacache explain` shows it.
    char name[40] = {};
    // A shell pattern for the program's base name.
    char program[64] = {};
    std::uint64_t first_service_id = 0;
    std::uint64_t last_service_id = 0;
    // Zero for the policy's own.
    Millis max_age = 0;
    uid_t user = 0;
    // The partition that the query names, or else the one it travels on.
    PKey pkey{};
    std::uint16_t qos_class = 0;
    std::uint8_t conditions = 0;
    Origin origin = Origin::umad;
    Mode mode = Mode::cached;
    std::uint8_t shared = 1;
    gid_t group = 0;

    bool applies_to(const Caller& caller) const;
    bool applies_to(const QueryKey& key) const;
};

// The users whose hits somebody follows with `sacache trace`.
struct TracedUsers {
    static constexpr uid_t everybody = -1;

    std::uint32_t count = 0;
    std::array<uid_t, 15> users{};

    bool includes(uid_t user) const;
    bool operator==(const TracedUsers&) const = default;
};

// The policy of one port. The first rule that applies decides.
struct Policy {
    static constexpr std::size_t max_rules = 64;

    Millis max_age = 0;
    // Bounds every rule too. It is lowered while the port gets no notices.
    Millis age_limit = forever;
    // A client serves an older answer only while its class is confirmed. It is a little less than audit_interval.
    Millis audit_age = forever;
    std::uint64_t rule_count = 0;
    std::array<Rule, max_rules> rules{};
    TracedUsers traced;

    // No caller is served an entry older than this.
    Millis max_served_age() const;
    // Some caller could be given a cached answer to `key`.
    bool may_serve(const QueryKey& key) const;
};

// A policy as it applies to one caller. No rule looks at a destination, so a decision holds for all keys of one shape.
class CallerPolicy {
public:
    CallerPolicy() = default;
    // Refers to `policy`: make a new one when that changes.
    CallerPolicy(const Policy& policy, const Caller& caller);

    Decision decide(const QueryKey& key) const;
    // What would hold if there were no `observe` rules.
    CallerPolicy without_observing() const;
    // The part of `range` around `service_id` in which no rule starts or ends.
    ValueRange decided_alike(std::uint64_t service_id, ValueRange range) const;

private:
    const Policy* policy_ = nullptr;
    std::uint64_t rules_for_caller_ = 0;
};

} // namespace sacache
