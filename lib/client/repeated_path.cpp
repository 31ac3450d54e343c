#include "client/repeated_path.hpp"

namespace sacache {

bool RepeatedPath::learn(const Client& client, const Client::Plan& plan, std::uint64_t mask, const void* record,
                         Millis max_age)
{
    view_ = 0;
    const auto source =
        plan.at_best == Client::Lookup::hit ? client.cache()->source_for(plan.prepared, plan.key) : std::nullopt;
    if (!source)
        return false;

    const auto words = load<RecordWords>(record);
    const std::uint64_t service_id = PathView(words).service_id();
    const std::uint64_t named = mask & path_mask::service_id;
    const ValueRange service_ids = named == 0                       ? ValueRange{}
                                   : named == path_mask::service_id ? plan.service_ids
                                                                    : ValueRange{service_id, service_id};
    rest_.learn(record);
    prefix_ = words[1];
    first_service_id_ = service_ids.first;
    service_id_span_ = service_ids.last - service_ids.first;
    view_ = plan.view;
    max_age_ = std::min(max_age, plan.max_age);
    class_hash_ = plan.prepared.class_hash;
    source_ = *source;
    checked_at_ = {.tv_sec = -1};
    return true;
}

bool RepeatedPath::set_time(const Cache& cache, timespec now)
{
    // Read first, so that a table that is retired meanwhile is noticed next time.
    const Millis heartbeat = cache.heartbeat();
    const Millis millis = to_millis(now);
    if (!cache.is_live(millis) ||
        !source_.set_earliest(std::max(millis - max_age_ + 1, cache.audited_since(class_hash_, millis))))
        return false;
    checked_at_ = now;
    heartbeat_ = heartbeat;
    return true;
}

} // namespace sacache
