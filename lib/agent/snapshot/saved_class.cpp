#include "agent/snapshot/saved_class.hpp"

namespace sacache {

std::vector<SavedClass> SavedClass::all_in(PortSnapshot snapshot, const Equivalence& equivalence)
{
    std::map<std::tuple<std::uint64_t, std::uint64_t, std::array<std::uint64_t, 4>>, SavedClass> by_class;
    const auto of = [&](const PathClass& path_class) -> SavedClass& {
        const std::tuple key(path_class.mask, path_class.envelope, path_class.fields);
        return by_class.try_emplace(key, SavedClass{{path_class}}).first->second;
    };
    for (ReplicaContents& replica : snapshot.replicas) {
        const PathClass shared = equivalence.shared_class(replica.path_class);
        if (SavedClass& saved = of(shared); replica.paths.size() > saved.replica.paths.size()) {
            saved.is_only_a_list = std::exchange(replica.path_class, shared) != shared;
            saved.replica = std::move(replica);
        }
    }
    std::ranges::sort(snapshot.answers, {}, [](const SavedAnswer& answer) { return answer.path.asked_at; });
    for (const SavedAnswer& answer : snapshot.answers)
        if (answer.key.is_cacheable(snapshot.port) && (answer.key.mask & path_mask::destination))
            of(PathClass::of(equivalence.shared_key(answer.key))).answers.push_back(answer);

    std::vector<SavedClass> classes;
    classes.reserve(by_class.size());
    for (auto& entry : by_class)
        if (!entry.second.replica.paths.empty() || !entry.second.answers.empty())
            classes.push_back(std::move(entry.second));
    std::ranges::stable_sort(classes, std::greater(), [](const SavedClass& each) {
        return std::max(each.replica.paths.size(), each.answers.size());
    });
    return classes;
}

std::vector<ReplicaPath> SavedClass::paths() const
{
    std::vector<ReplicaPath> all = replica.paths;
    for (const SavedAnswer& answer : answers)
        all.push_back(answer.path);
    return all;
}

std::vector<Target> SavedClass::targets(unsigned lmc) const
{
    std::set<Gid> seen;
    std::vector<Target> ports;
    for (const ReplicaPath& saved : paths())
        if (const PathView path(saved.record); !path.dgid().is_zero() && seen.insert(path.dgid()).second)
            ports.push_back({path.dgid(), is_unicast(path.dlid()) ? base_lid(path.dlid(), lmc) : Lid{}});
    return ports;
}

std::pair<QueryKey, RecordWords> SavedClass::sample(std::uint64_t random) const
{
    const std::size_t chosen = random % (answers.size() + replica.paths.size());
    if (chosen < answers.size())
        return {answers[chosen].key, answers[chosen].path.record};
    const RecordWords& record = replica.paths[chosen - answers.size()].record;
    return {key_for_path(replica.path_class, PathView(record)), record};
}

CurrentPaths::CurrentPaths(const ReplicaContents& present, Millis since, unsigned lmc)
    : answers_slid_(present.answers_slid), lmc_(lmc)
{
    for (const ReplicaPath& path : present.paths)
        if (path.asked_at >= since)
            paths_.emplace(PathView(path.record).dgid().guid(), path);
}

bool CurrentPaths::confirms_address(const ReplicaPath& saved) const
{
    const PathView path(saved.record);
    const auto found = paths_.find(path.dgid().guid());
    return found != paths_.end() &&
           base_lid(PathView(found->second.record).dlid(), lmc_) == base_lid(path.dlid(), lmc_);
}

bool CurrentPaths::confirms(const SavedClass& saved) const
{
    const auto is_same = [this](const ReplicaPath& path) {
        const auto found = paths_.find(PathView(path.record).dgid().guid());
        return found != paths_.end() && found->second.record == path.record &&
               (found->second.answers_dlid || !path.answers_dlid);
    };
    return (answers_slid_ || !saved.replica.answers_slid) && std::ranges::all_of(saved.replica.paths, is_same) &&
           std::ranges::all_of(saved.answers, [this](const SavedAnswer& each) { return confirms_address(each.path); });
}

bool has_same_addresses(const PortState& a, const PortState& b)
{
    return std::tie(a.guid, a.prefix, a.lid, a.sm_lid, a.lmc, a.sm_sl, a.pkeys) ==
           std::tie(b.guid, b.prefix, b.lid, b.sm_lid, b.lmc, b.sm_sl, b.pkeys);
}

} // namespace sacache
