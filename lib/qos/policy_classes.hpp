// Works out which ServiceIDs and QoS classes a policy tells apart.
#pragma once

#include "qos/policy_file.hpp"

namespace sacache::qos {

// `equivalence`, which is not exact, cut further so that two values stay equal only if the same rules name both.
// Ports, P_Keys and the order of the rules do not count, so the result holds for every path, and also while OpenSM
// ignores the policy. Throws InputError if there would be more than ValueClasses::max_ranges.
Equivalence narrowed(Equivalence equivalence, const std::vector<MatchRule>& rules);

} // namespace sacache::qos
