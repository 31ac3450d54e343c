#pragma once

#include "mad/equivalence.hpp"

namespace sacache::qos {

struct BasisText {
    // For JSON.
    const char* name;
    // Why answers are shared, or why keys are exact.
    const char* reason;
};

inline BasisText text_of(Equivalence::Basis basis)
{
    constexpr std::array<BasisText, 7> texts{{
        {"unconfirmed", "no lookup has needed sharing lately, so the SA has not been asked whether it is safe"},
        {"qos_without_policy", "the SA has QoS, or does not say, and no qos_policy is set"},
        {"bad_policy", "the qos_policy file cannot be used"},
        {"echoed", "the SA puts a ServiceID, QoS class or traffic class into its answers"},
        {"mismatch", "an audit found different answers to queries that shared one"},
        {"no_qos", "the SA has no QoS"},
        {"policy", "the same rules of the QoS policy apply"},
    }};
    return texts.at(raw(basis));
}

} // namespace sacache::qos
