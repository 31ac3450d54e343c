#pragma once

#include <optional>
#include <string>

namespace sacache::test {

// Gives this process and its later children an empty /run and a network of their own, in which ibacm's fixed sockets
// disturb nobody. Call it before making a Fabric, whose sockets belong to a network. Returns why it is impossible.
std::optional<std::string> enter_private_namespaces();
bool is_in_private_namespaces();

} // namespace sacache::test
