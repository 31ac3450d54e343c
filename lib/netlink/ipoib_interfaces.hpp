#pragma once

#include "mad/types.hpp"

#include <vector>

namespace sacache {

struct IpoibInterface {
    // With the bit of full membership, as the kernel names it in its path queries.
    PKey pkey{};
    bool has_ipv4 = false;
    // Other than the link-local address that every interface has.
    bool has_ipv6 = false;
};

// Those of one port that are up in this network namespace. Throws std::system_error.
std::vector<IpoibInterface> ipoib_interfaces(Guid port);

} // namespace sacache
