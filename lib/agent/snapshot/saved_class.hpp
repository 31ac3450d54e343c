// What a snapshot holds for one class of query, and how it is checked against the SA.
#pragma once

#include "agent/snapshot/format.hpp"
#include "agent/warm/targets.hpp"

#include <unordered_map>

namespace sacache {

struct SavedClass {
    // It may have no paths.
    ReplicaContents replica;
    // Oldest first.
    std::vector<SavedAnswer> answers;
    // The replica was saved for another class, which shares this one's answers now.
    bool is_only_a_list = false;

    // The largest first, and none that is empty. Answers that the saved port could not have cached are left out.
    static std::vector<SavedClass> all_in(PortSnapshot snapshot, const Equivalence& equivalence);

    std::vector<ReplicaPath> paths() const;
    // Each port once.
    std::vector<Target> targets(unsigned lmc) const;
    // A query that one of the paths answers, and that path.
    std::pair<QueryKey, RecordWords> sample(std::uint64_t random) const;
};

// The SA's current paths of one class, to which saved ones are compared.
class CurrentPaths {
public:
    // Only paths that were asked for since then count.
    CurrentPaths(const ReplicaContents& present, Millis since, unsigned lmc);

    // The port is still at that LID.
    bool confirms_address(const ReplicaPath& saved) const;
    // For the same class: every address holds, every replicated path is the same byte for byte, and no port has
    // gained an alias GUID.
    bool confirms(const SavedClass& saved) const;

private:
    std::unordered_map<Guid, ReplicaPath> paths_;
    bool answers_slid_;
    unsigned lmc_;
};

// What decides which paths the SA gives this port, and which requests reach it.
bool has_same_addresses(const PortState& a, const PortState& b);

} // namespace sacache
