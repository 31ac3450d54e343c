// The host's network interfaces, by index. Zero means none.
#pragma once

#include "netlink/neighbour_table.hpp"

namespace sacache::ibacm {

int interface_with(const IpAddress& address);
// Whether the address lies in a subnet of the interface, so that it can be asked for there.
bool is_on_link(const Neighbour& neighbour);

} // namespace sacache::ibacm
