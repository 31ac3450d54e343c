// What one host takes from a generation. No I/O.
#pragma once

#include "publish/format.hpp"
#include "table/writer/replica_writer.hpp"

namespace sacache::publish {

// Sound files that have nothing for this host. Its text is a sentence that says why.
struct NotForHost : std::runtime_error {
    using runtime_error::runtime_error;
};

// Both throw NotForHost. They look at the host's GUID, LID, LMC, prefix, SM LID and P_Keys.
const ViewFiles& view_for(const PortState& host, const Manifest& manifest);
std::size_t class_for(const PortState& host, std::span<const Port> ports, std::size_t class_count);

// The replica of one of the class's tables, with the host as the source. It has no path to the host itself or to the
// donor, since those differ from host to host. `asked_at` is Pass::generation on the host's clock, and
// `pads_plain_responses` the trait of its transport.
ReplicaContents replica_for(const PortState& host, const Pass& pass, std::span<const Port> ports,
                            const HostClass& host_class, const Table& table, Millis asked_at,
                            bool pads_plain_responses);

// All of the above for a generation in memory: a replica for each table, in their order. Throws NotForHost.
std::vector<ReplicaContents> replicas_for(const PortState& host, const Generation& generation);

} // namespace sacache::publish
