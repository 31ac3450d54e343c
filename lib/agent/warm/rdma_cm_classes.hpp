#pragma once

#include "mad/equivalence.hpp"
#include "mad/path_class.hpp"
#include "netlink/ipoib_interfaces.hpp"

namespace sacache {

// The classes that answer RDMA CM's routes over these interfaces, to any ephemeral TCP port and with no type of
// service. Each is there once. Empty if the equivalence is exact, since every port number is then a class of its own.
std::vector<PathClass> rdma_cm_classes(const std::vector<IpoibInterface>& interfaces, const Equivalence& equivalence,
                                       Route route);

} // namespace sacache
