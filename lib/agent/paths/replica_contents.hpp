#pragma once

#include "table/writer/replica_writer.hpp"

namespace sacache {

// The one query that fetches a replica: the first path from this port to each destination.
QueryKey replica_query(const PathClass& path_class, const PortState& port);

// Collects the SA's tables of paths into the contents of a replica.
class ReplicaCollector {
public:
    // `pads_plain_responses` is the transport's trait.
    ReplicaCollector(const PathClass& path_class, const PortState& port, bool pads_plain_responses);

    // Takes the whole, successful answer to a GetTable of this class that asks for one path to a destination: either
    // replica_query(), or one by SLID and DLID. Only those list every GID that a LID has, on either end.
    // False if it is no such answer, or has no record.
    bool add(const QueryKey& query, MadView response, const ib_mad_addr_t& from, Millis asked_at);

    ReplicaContents take() && { return std::move(contents_); }

private:
    PortState port_;
    bool pads_plain_responses_;
    ReplicaContents contents_;
};

} // namespace sacache
