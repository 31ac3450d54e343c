#include "agent/groups/listing.hpp"

#include "mad/member_rules.hpp"
#include "mad/text.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

double seconds_between(Millis since, Millis now)
{
    return std::max(static_cast<double>(now) - static_cast<double>(since), 0.0) / 1000;
}

nlohmann::json list_hold(const McastState& recorded, const GroupState& group, const HoldState& hold, Millis now)
{
    const auto found = recorded.holders.find(hold.holder);
    const HolderState holder = found == recorded.holders.end() ? HolderState{} : found->second;
    return {{"id", hold_file_name(hold.holder).text},
            {"pid", holder.pid},
            {"uid", hold.user},
            {"command", holder.program},
            {"join_state", (hold.state | hold.tentative).bits()},
            {"mlid", to_hex(raw(hold.mlid), 4)},
            {"broken", hold.is_broken_in(group)},
            {"age_s", seconds_between(hold.since, now)}};
}

} // namespace

nlohmann::json list_groups(const McastState& recorded, Millis now)
{
    auto groups = nlohmann::json::array();
    for (const auto& [mgid, group] : recorded.groups) {
        if (!group.is_in_use())
            continue;
        auto holders = nlohmann::json::array();
        JoinState held;
        bool is_broken = false;
        for (auto next = recorded.holds.lower_bound({mgid, {}});
             next != recorded.holds.end() && next->second.mgid == mgid; ++next) {
            const HoldState& hold = next->second;
            holders.push_back(list_hold(recorded, group, hold, now));
            held |= hold.state | hold.tentative;
            is_broken = is_broken || hold.is_broken_in(group);
        }
        const Member& record = group.record;
        const char* state = is_broken                     ? "broken"
                            : record.mlid() == Lid{}      ? "joining"
                            : !held                       ? "leaving"
                            : group.joined.includes(held) ? "joined"
                                                          : "rejoining";
        groups.push_back({{"mgid", to_string(mgid)},
                          {"mlid", to_hex(raw(record.mlid()), 4)},
                          {"state", state},
                          {"join_state", held.bits()},
                          {"shared", group.shared != GroupSharing::none || is_kernel_group(mgid)},
                          {"age_s", seconds_between(group.since, now)},
                          {"qkey", to_hex(record.qkey(), 8)},
                          {"pkey", to_string(record.pkey())},
                          {"sl", record.sl()},
                          {"mtu_code", record.mtu()},
                          {"rate_code", record.rate()},
                          {"traffic_class", record.traffic_class()},
                          {"flow_label", record.flow_label()},
                          {"hop_limit", record.hop_limit()},
                          {"scope", record.scope()},
                          {"holders", std::move(holders)}});
    }
    return groups;
}

} // namespace sacache
