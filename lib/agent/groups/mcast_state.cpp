#include "agent/groups/mcast_state.hpp"

namespace sacache {
namespace {

template <class Key, class Value>
bool replace_fact(std::map<Key, Value>& known, const Key& key, const Value& value)
{
    static_assert(std::has_unique_object_representations_v<Value>);
    if (value.is_empty())
        return known.erase(key) > 0;
    const auto [place, is_new] = known.try_emplace(key, value);
    return is_new || !std::ranges::equal(bytes_of(std::exchange(place->second, value)), bytes_of(value));
}

} // namespace

bool McastState::apply(const StateChange& fact)
{
    if (const auto* group = std::get_if<GroupState>(&fact))
        return replace_fact(groups, group->mgid(), *group);
    if (const auto* hold = std::get_if<HoldState>(&fact))
        return replace_fact(holds, {hold->mgid, hold->holder}, *hold);
    const auto& holder = std::get<HolderState>(fact);
    return replace_fact(holders, holder.id, holder);
}

} // namespace sacache
