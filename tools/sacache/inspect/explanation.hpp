// What becomes of a path query, and why. It follows the steps of Client::look_up(), in their order.
#pragma once

#include "table/cache.hpp"

#include <string>

namespace sacache {

struct Explanation {
    enum class Outcome { hit, miss, passed };

    Outcome outcome = Outcome::miss;
    std::string reason;
    Decision decision;
    // The first record of the cached answer, even if that is not served.
    std::optional<RecordWords> record;
    // Of that answer. The generation is that of the published tables, or zero.
    Millis age = 0;
    std::uint64_t generation = 0;
};

// `mode` is the caller's own SACACHE_MODE.
Explanation explain(const Cache& cache, const QueryKey& key, const Caller& caller, Mode mode, Millis now);

struct SharingVerdict {
    bool shared = false;
    std::string reason;
};

// Whether one answer serves both queries, which differ at most in their QosFields.
SharingVerdict explain_sharing(const Settings& settings, const Caller& caller, const QueryKey& one,
                               const QueryKey& other);

// Empty if no rule applies.
std::string rule_name(const Policy& policy, const Decision& decision);

} // namespace sacache
