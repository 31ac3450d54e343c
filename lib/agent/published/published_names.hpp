#pragma once

#include "agent/published/published_tables.hpp"
#include "agent/warm/node_index.hpp"

namespace sacache {

// Fetches the nodes' names of the port's generation, when somebody needs them, and indexes them off the agent's thread.
class PublishedNames {
public:
    // The index is null if there is an error.
    using Done = std::function<void(std::shared_ptr<const NodeIndex> index, const std::string& error)>;

    PublishedNames(ServedPort& port, PublishedTables& tables) : port_(port), tables_(tables), worker_(port.loop()) {}

    bool is_configured() const { return tables_.is_configured(); }
    // The generation has other names than those that were fetched last.
    bool have_changed() const { return tables_.origin() && tables_.origin()->view.nodes != fetched_; }
    // One at a time. `done` is never called from within this call.
    void fetch(NodeNameMap map, Done done);

private:
    void download(NodeNameMap map, const Done& done);

    ServedPort& port_;
    PublishedTables& tables_;
    publish::FileRef fetched_;
    published::Worker worker_;
};

} // namespace sacache
