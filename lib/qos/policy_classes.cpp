#include "qos/policy_classes.hpp"

#include <algorithm>
#include <map>

namespace sacache::qos {
namespace {

// In order, and with a gap between each two.
std::vector<ValueRange> merged(std::vector<ValueRange> ranges)
{
    std::ranges::sort(ranges, {}, &ValueRange::first);
    std::vector<ValueRange> result;
    for (const ValueRange range : ranges)
        if (!result.empty() && (range.first <= result.back().last || range.first - 1 == result.back().last))
            result.back().last = std::max(result.back().last, range.last);
        else
            result.push_back(range);
    return result;
}

// Cuts each class in two: the values in `named`, and the others. False if that makes too many ranges.
bool split(ValueClasses& values, const std::vector<ValueRange>& named)
{
    std::vector<std::uint64_t> starts(values.starts.begin(), values.starts.begin() + values.count);
    for (const ValueRange range : named)
        starts.insert(starts.end(), {range.first, range.last + 1});
    // After the highest value comes zero, which is a start already.
    std::ranges::sort(starts);
    starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
    if (starts.size() > ValueClasses::max_ranges)
        return false;

    ValueClasses result{starts.size()};
    using OldClassAndIsNamed = std::pair<std::optional<std::uint64_t>, bool>;
    std::map<OldClassAndIsNamed, std::uint8_t> classes{{{std::nullopt, false}, ValueClasses::like_absent}};
    for (std::size_t i = 0; i < starts.size(); ++i) {
        const auto range = std::ranges::lower_bound(named, starts[i], {}, &ValueRange::last);
        const bool is_named = range != named.end() && range->contains(starts[i]);
        result.starts[i] = starts[i];
        result.classes[i] = classes.try_emplace({values.representative_of(starts[i]), is_named}, i).first->second;
    }
    values = result;
    return true;
}

} // namespace

Equivalence narrowed(Equivalence equivalence, const std::vector<MatchRule>& rules)
{
    equivalence.basis = Equivalence::Basis::policy;
    for (const MatchRule& rule : rules) {
        const auto narrow = [&](ValueClasses& values, const std::vector<ValueRange>& named, const char* what) {
            if (!named.empty() && !split(values, merged(named)))
                throw error_at(rule.line, fmt::format("the rules cut the {} into more than {} ranges", what,
                                                      ValueClasses::max_ranges));
        };
        narrow(equivalence.service_ids, rule.service_ids, "ServiceIDs");
        narrow(equivalence.qos_classes, rule.qos_classes, "QoS classes");
    }
    return equivalence;
}

} // namespace sacache::qos
