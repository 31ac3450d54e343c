// OpenSM's QoS policy file.
#include "fuzz/target.hpp"
#include "integration/qos/policies.hpp"
#include "qos/policy_classes.hpp"

namespace sacache::fuzz {
namespace {

void expect_same_rules(const std::vector<qos::MatchRule>& rules, std::vector<ValueRange> qos::MatchRule::*component,
                       const ValueClasses& classes)
{
    const auto rules_naming = [&](std::optional<std::uint64_t> value) {
        std::vector<bool> named;
        named.reserve(rules.size());
        for (const qos::MatchRule& rule : rules)
            named.push_back(
                value && std::ranges::any_of(rule.*component, [&](ValueRange each) { return each.contains(*value); }));
        return named;
    };
    for (const qos::MatchRule& rule : rules)
        for (const ValueRange range : rule.*component)
            for (const std::uint64_t value : {range.first - 1, range.first, range.last, range.last + 1}) {
                expect(classes.range_of(value).contains(value), "a value lies in its range");
                expect(rules_naming(value) == rules_naming(classes.representative_of(value)),
                       "the same rules name a value and its representative");
            }
}

void read_qos_policy(Bytes input)
{
    try {
        const auto rules = qos::parse_policy(text_of(input)).rules;
        const Equivalence equivalence = qos::narrowed(Equivalence::without_qos(), rules);
        expect(equivalence.is_sound() && !equivalence.is_exact(), "a policy gives classes that can be published");
        expect_same_rules(rules, &qos::MatchRule::service_ids, equivalence.service_ids);
        expect_same_rules(rules, &qos::MatchRule::qos_classes, equivalence.qos_classes);
    } catch (const InputError& error) {
        const std::string_view message = error.what();
        expect(message.starts_with("line ") && printable(message) == message, "an error is printable, and has a line");
    }
}

std::vector<Input> qos_policy_seeds()
{
    std::vector<Input> seeds;
    seeds.reserve(test::accepted_policies.size());
    for (const test::AcceptedPolicy& policy : test::accepted_policies)
        seeds.push_back(input_of(policy.text));
    return seeds;
}

const Target qos_policy_target("qos", read_qos_policy, qos_policy_seeds);

} // namespace
} // namespace sacache::fuzz
