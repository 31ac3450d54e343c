#pragma once

#include "mad/types.hpp"

#include <map>
#include <string>
#include <vector>

namespace sacache {

// The node descriptions of the ports that a local port reaches, as far as the agent can tell them.
class NodeNames {
public:
    NodeNames() = default;
    // Empty if no agent answers.
    explicit NodeNames(Guid local_port);

    bool empty() const { return names_.empty(); }
    // Empty if it is not known.
    std::string of(Guid port) const;
    // The ports whose description fits.
    std::vector<Guid> find(const std::string& pattern) const;

    // A shell pattern, in either letter case, for a whole description or for its first word: usually the host's name.
    static bool fits(const std::string& pattern, const std::string& description);

private:
    std::map<Guid, std::string> names_;
};

} // namespace sacache
