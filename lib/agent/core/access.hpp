// Who may use a port. It follows the owner, group and mode of the port's devices.
#pragma once

#include "agent/config/config.hpp"
#include "agent/core/peer.hpp"
#include "base/atomic_file.hpp"
#include "proto/messages.hpp"

namespace sacache {

// The devices as they are at one moment.
class DeviceAccess {
public:
    DeviceAccess(const std::string& umad_path, Config::PathReaders path_readers);

    Rights rights_of(const Peer& peer) const;
    // For files that only those with all rights may read.
    FileAccess for_private_files(int directory) const;
    // For the table and the replicas. A file has one group, and that of the umad device comes first.
    FileAccess for_tables(int directory) const;

private:
    std::optional<struct stat> umad_;
    // Empty unless it gives rights.
    std::optional<struct stat> rdma_cm_;
};

// All that Rights::paths covers, but for `status`.
bool is_open_to_path_readers(const Message& message);
bool is_open_to_path_readers(std::string_view command);

} // namespace sacache
