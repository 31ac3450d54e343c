// What the CM plug-in and the agent say to each other.
#pragma once

#include "mad/cm_mad.hpp"
#include "proto/messages.hpp"

namespace sacache {

// The requests whose subject equals `value` in the bits of `mask`.
struct CmPattern {
    CmSubject value;
    CmSubject mask;

    bool matches(const CmSubject& subject) const { return overlaps({subject, mask}); }

    // Some request matches both, unless they disagree in a bit that both look at.
    bool overlaps(const CmPattern& other) const
    {
        for (std::size_t i = 0; i < value.bytes.size(); ++i)
            if ((value.bytes[i] ^ other.value.bytes[i]) & mask.bytes[i] & other.mask.bytes[i])
                return false;
        return true;
    }
};

struct CmListen {
    // The client's own name for it.
    std::int32_t handle = 0;
    CmPattern pattern;
};

// Zero or a negative errno.
using CmResult = std::int32_t;

// A MAD with the address that it came from or goes to.
struct CmDelivery {
    ib_mad_addr_t address{};
    CmMad mad;
};

} // namespace sacache
