#include "agent/activity/request_counts.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

namespace sacache {
namespace {

nlohmann::json counts_json(const RequestCounts::Counts& counts)
{
    nlohmann::json row = {{"would_hit_unshared", counts.would_hit_unshared}};
    for (std::size_t verdict = 0; verdict < counts.verdicts.size(); ++verdict)
        row[verdict_names[verdict]] = counts.verdicts[verdict];
    return row;
}

} // namespace

RequestCounts::Counts RequestCounts::Counts::of(Verdict verdict, std::uint64_t count)
{
    Counts counts;
    counts.verdicts.at(raw(verdict)) = count;
    return counts;
}

std::uint64_t RequestCounts::Counts::requests() const
{
    return std::accumulate(verdicts.begin(), verdicts.end(), std::uint64_t{0});
}

RequestCounts::Counts& RequestCounts::Counts::operator+=(const Counts& other)
{
    for (std::size_t verdict = 0; verdict < verdicts.size(); ++verdict)
        verdicts[verdict] += other.verdicts[verdict];
    would_hit_unshared += other.would_hit_unshared;
    return *this;
}

void RequestCounts::add(const Caller& caller, const Counts& counts)
{
    Program program{caller.user, caller.origin, caller.program};
    auto found = programs_.find(program);
    if (found == programs_.end()) {
        if (programs_.size() >= max_programs)
            evict_program();
        ++programs_of_user_[caller.user];
        found = programs_.emplace(std::move(program), Counts{}).first;
    }
    found->second += counts;
}

// The least busy one of the user who has most, so that nobody's flood of names pushes out another user's programs.
void RequestCounts::evict_program()
{
    const auto most = std::ranges::max_element(programs_of_user_, {}, [](const auto& entry) { return entry.second; });
    const uid_t user = most->first;
    const auto first = programs_.lower_bound({user, Origin{}, ""});
    const auto least = std::ranges::min_element(first, std::next(first, static_cast<std::ptrdiff_t>(most->second)), {},
                                                [](const auto& entry) { return entry.second.requests(); });
    others_[others_.size() < max_users || others_.contains(user) ? user : nobody] += least->second;
    programs_.erase(least);
    if (--most->second == 0)
        programs_of_user_.erase(most);
}

void RequestCounts::add_at_sa(std::optional<uid_t> user, const char* attribute, Reason reason, const std::string& rule,
                              std::uint64_t count)
{
    ReasonRow row{user.value_or(nobody), attribute, reason, rule};
    if (at_sa_.size() >= max_reason_rows && !at_sa_.contains(row))
        row = {nobody, attribute, reason, ""};
    at_sa_[row] += count;
}

void RequestCounts::describe(nlohmann::json& report, std::optional<uid_t> only_user) const
{
    const auto is_shown = [&](uid_t user) { return only_user.value_or(user) == user; };
    nlohmann::json& programs = report["programs"] = nlohmann::json::array();
    for (const auto& [program, counts] : programs_)
        if (is_shown(program.user)) {
            programs.push_back(counts_json(counts));
            programs.back().update(nlohmann::json{
                {"program", program.name}, {"user", program.user}, {"origin", origin_names[raw(program.origin)]}});
        }
    for (const auto& [user, counts] : others_)
        if (is_shown(user)) {
            programs.push_back(counts_json(counts));
            if (user != nobody)
                programs.back()["user"] = user;
        }

    std::map<ReasonRow, std::uint64_t> summed;
    for (const auto& [row, count] : at_sa_)
        if (is_shown(row.user))
            summed[{nobody, row.attribute, row.reason, row.rule}] += count;
    nlohmann::json& at_sa = report["at_sa"] = nlohmann::json::array();
    for (const auto& [row, count] : summed)
        at_sa.push_back({{"attribute", row.attribute},
                         {"reason", reason_texts[raw(row.reason)].name},
                         {"rule", row.rule},
                         {"requests", count}});
}

} // namespace sacache
