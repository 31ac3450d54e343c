#include "agent/freshness/audit_sample.hpp"

namespace sacache {

QueryKey AuditSample::class_of(const QueryKey& key)
{
    QueryKey shared;
    KeyMaker().make(key.mask & key.type().qos, QueryKey::pack({key.route().pkey}, key.attribute(), 0),
                    key.fields.data(), shared);
    return shared;
}

void AuditSample::offer(const QueryKey& key, Millis asked_at)
{
    // An answer from after a change would hide it. Any from before the last audit is old enough; else the oldest.
    const Choice choice{key, {std::max(asked_at, last_audit_), key.hash(seed_)}};
    const QueryKey audit_class = class_of(key);
    if (const auto found = choices_.find(audit_class); found == choices_.end()) {
        if (choices_.size() < max_classes_)
            choices_.emplace(audit_class, choice);
    } else if (choice.rank < found->second.rank) {
        found->second = choice;
    }
}

std::vector<QueryKey> AuditSample::keys() const
{
    std::vector<QueryKey> keys;
    keys.reserve(choices_.size());
    for (const auto& [audit_class, choice] : choices_)
        keys.push_back(choice.key);
    return keys;
}

} // namespace sacache
