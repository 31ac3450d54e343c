#pragma once

#include "ibacm/address.hpp"

#include <string>
#include <sys/stat.h>
#include <unordered_map>

namespace sacache::ibacm {

using Hosts = std::unordered_map<Address, Gid, Address::Hash>;

// ibacm's hosts file, whose lines are a name or an IP address and then a GID.
class HostsFile {
public:
    explicit HostsFile(std::string path) : path_(std::move(path)) {}

    // Empty if the file is as it was at the last call, or cannot be read. A missing file has no hosts.
    std::optional<Hosts> read_if_changed();

private:
    using Version = std::array<std::int64_t, 4>;

    std::string path_;
    Version version_{};
};

} // namespace sacache::ibacm
