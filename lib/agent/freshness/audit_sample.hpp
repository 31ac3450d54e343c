#pragma once

#include "base/clock.hpp"
#include "mad/query_key.hpp"

#include <map>
#include <vector>

namespace sacache {

// Chooses what an audit asks the SA again: one answer of each class that an SM's QoS or partition rules can tell apart.
class AuditSample {
public:
    // `seed` varies the choice, so that audits in turn cover all destinations.
    AuditSample(Millis last_audit, std::uint64_t seed, std::size_t max_classes)
        : last_audit_(last_audit), seed_(seed), max_classes_(max_classes)
    {
    }

    // Classes beyond the limit are left out, in the order in which they are first offered.
    void offer(const QueryKey& key, Millis asked_at);

    bool covers(const QueryKey& key) const { return choices_.contains(class_of(key)); }
    std::vector<QueryKey> keys() const;

private:
    struct Choice {
        QueryKey key;
        // The lowest wins.
        std::pair<Millis, std::uint64_t> rank;
    };

    static QueryKey class_of(const QueryKey& key);

    Millis last_audit_;
    std::uint64_t seed_;
    std::size_t max_classes_;
    std::map<QueryKey, Choice> choices_;
};

} // namespace sacache
