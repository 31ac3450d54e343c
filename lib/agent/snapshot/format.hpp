// The snapshot's bytes, which format.cpp lays out. No struct goes to disk as it is, so that later releases can
// still read them.
#pragma once

#include "agent/snapshot/boot_timestamp.hpp"
#include "base/text/coder.hpp"
#include "table/writer/replica_writer.hpp"

#include <map>

namespace sacache {

// An exact answer with one path.
struct SavedAnswer {
    QueryKey key;
    Framing framing{};
    ReplicaPath path;
};

// What was cached for one port. Each path's `asked_at` counts from `saved_at`, and so is never positive.
struct PortSnapshot {
    BootTimestamp saved_at;
    // Its addresses and P_Keys alone.
    PortState port;
    std::vector<ReplicaContents> replicas;
    std::vector<SavedAnswer> answers;
};

using BadSnapshot = BadFormat;

// A file has a section for each port.
using SnapshotSections = std::map<Guid, std::string>;

std::string encode_snapshot(const SnapshotSections& sections);
std::string encode_section(const PortSnapshot& snapshot);
// These two throw BadSnapshot.
SnapshotSections decode_snapshot(std::string_view file);
PortSnapshot decode_section(Guid port, std::string_view section);

} // namespace sacache
