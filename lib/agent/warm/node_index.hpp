#pragma once

#include "agent/warm/host_files.hpp"
#include "mad/node_record.hpp"

#include <unordered_map>

namespace sacache {

// Finds the fabric's ports by the names that people use for them.
class NodeIndex {
public:
    struct Match {
        std::vector<const NodeRecord*> ports;
        // They belong to more than one host.
        bool is_ambiguous = false;
    };

    // The map's names replace the nodes' own.
    NodeIndex(std::vector<NodeRecord> nodes, const NodeNameMap& map);
    NodeIndex(const NodeIndex&) = delete;
    NodeIndex& operator=(const NodeIndex&) = delete;

    const std::vector<NodeRecord>& nodes() const { return nodes_; }

    // By a whole description or its first word, in either letter case. Either side may leave out the domain.
    Match find(std::string_view name) const;
    // Failing that, without an ending before the domain that fits one of these shell patterns, as "-ib0" does.
    Match find(std::string_view name, const std::vector<std::string>& suffixes) const;

private:
    std::vector<NodeRecord> nodes_;
    // By the first word without its domain, in lower case.
    std::unordered_map<std::string, std::vector<const NodeRecord*>> by_short_name_;
};

// A shell pattern, in either letter case, for a whole description or for its first word, with or without the domain.
bool description_fits(const std::string& pattern, const std::string& description);

} // namespace sacache
