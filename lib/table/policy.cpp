#include "table/policy.hpp"

#include <algorithm>
#include <bit>
#include <fnmatch.h>
#include <unistd.h>

namespace sacache {

namespace {

// RDMA CM's ServiceID is a port space (IPoIB, TCP, UDP or IB) and a port number.
bool is_ephemeral_port(std::uint64_t service_id)
{
    const std::uint64_t space = service_id >> 16;
    return (space == 0x002 || space == 0x106 || space == 0x111 || space == 0x13f) && (service_id & 0x8000);
}

} // namespace

bool Caller::is_in_group(gid_t group) const
{
    return is_this_process ? group == getegid() || group_member(group) : std::ranges::count(groups, group) > 0;
}

bool Rule::applies_to(const Caller& caller) const
{
    return (!(conditions & on_program) || fnmatch(program, caller.program, 0) == 0) &&
           (!(conditions & on_user) || user == caller.user) && (!(conditions & on_origin) || origin == caller.origin) &&
           (!(conditions & on_group) || caller.is_in_group(group));
}

bool Rule::applies_to(const QueryKey& key) const
{
    const auto names = [&](std::uint64_t component) { return key.is_path() && (key.mask & component); };
    const std::uint64_t service_id = key.path().service_id();
    const PKey asked = key.mask & key.type().pkey ? key.type().pkey_in(key.fields) : key.route().pkey;
    return (!(conditions & on_pkey) || partition_of(pkey) == partition_of(asked)) &&
           (!(conditions & on_service_id) ||
            (names(path_mask::service_id) && service_id >= first_service_id && service_id <= last_service_id)) &&
           !((conditions & unless_ephemeral_port) && names(path_mask::service_id) && is_ephemeral_port(service_id)) &&
           (!(conditions & on_qos_class) || (names(path_mask::qos_class) && qos_class == key.path().qos_class()));
}

bool TracedUsers::includes(uid_t user) const
{
    for (std::size_t i = 0; i < count && i < users.size(); ++i)
        if (users[i] == user || users[i] == everybody)
            return true;
    return false;
}

Millis Policy::max_served_age() const
{
    Millis longest = max_age;
    for (std::size_t i = 0; i < rule_count; ++i)
        longest = std::max(longest, rules[i].max_age);
    return std::min(longest, age_limit);
}

bool Policy::may_serve(const QueryKey& key) const
{
    constexpr unsigned on_query = Rule::on_pkey | Rule::on_service_id | Rule::on_qos_class;
    for (const Rule& rule : std::span(rules).first(rule_count)) {
        const bool serves = rule.mode == Mode::cached && rule.shared;
        if (rule.applies_to(key) && (serves || !(rule.conditions & ~on_query)))
            return serves;
    }
    return true;
}

CallerPolicy::CallerPolicy(const Policy& policy, const Caller& caller) : policy_(&policy)
{
    static_assert(Policy::max_rules <= 64);
    for (std::size_t i = 0; i < policy.rule_count; ++i)
        if (policy.rules[i].applies_to(caller))
            rules_for_caller_ |= std::uint64_t{1} << i;
}

Decision CallerPolicy::decide(const QueryKey& key) const
{
    Decision decision{.max_age = policy_->max_age};
    for (std::uint64_t left = rules_for_caller_; left; left &= left - 1) {
        const auto index = static_cast<std::int16_t>(std::countr_zero(left));
        const Rule& rule = policy_->rules[index];
        if (rule.applies_to(key)) {
            decision = {rule.mode, rule.shared != 0, index, rule.max_age ? rule.max_age : policy_->max_age};
            break;
        }
    }
    decision.max_age = std::min(decision.max_age, policy_->age_limit);
    return decision;
}

CallerPolicy CallerPolicy::without_observing() const
{
    CallerPolicy rest = *this;
    for (std::size_t i = 0; i < policy_->rule_count; ++i)
        if (policy_->rules[i].mode == Mode::observe)
            rest.rules_for_caller_ &= ~(std::uint64_t{1} << i);
    return rest;
}

ValueRange CallerPolicy::decided_alike(std::uint64_t service_id, ValueRange range) const
{
    const auto cut_before = [&](std::uint64_t start) {
        if (start <= service_id)
            range.first = std::max(range.first, start);
        else
            range.last = std::min(range.last, start - 1);
    };
    for (std::uint64_t left = rules_for_caller_; left; left &= left - 1) {
        const Rule& rule = policy_->rules[std::countr_zero(left)];
        if (rule.conditions & Rule::on_service_id) {
            cut_before(rule.first_service_id);
            cut_before(rule.last_service_id + 1);
        }
        if (rule.conditions & Rule::unless_ephemeral_port) {
            cut_before(service_id & ~std::uint64_t{0x7fff});
            cut_before((service_id | 0x7fff) + 1);
        }
    }
    return range;
}

} // namespace sacache
