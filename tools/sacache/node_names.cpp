#include "node_names.hpp"

#include "base/text/text.hpp"
#include "control.hpp"
#include "mad/text.hpp"

#include <fnmatch.h>
#include <nlohmann/json.hpp>

namespace sacache {

NodeNames::NodeNames(Guid local_port)
{
    try {
        const nlohmann::json reply = Control().ask({{"command", "names"}, {"port", to_string(local_port)}});
        for (const auto& entry : reply.at("names").items())
            if (const auto guid = parse_number(entry.key()))
                names_[Guid{*guid}] = entry.value().get<std::string>();
    } catch (const std::exception&) {
        // Names only adorn a listing, which has to work without an agent too.
        names_.clear();
    }
}

std::string NodeNames::of(Guid port) const
{
    const auto found = names_.find(port);
    return found == names_.end() ? "" : found->second;
}

std::vector<Guid> NodeNames::find(const std::string& pattern) const
{
    std::vector<Guid> ports;
    for (const auto& [port, description] : names_)
        if (fits(pattern, description))
            ports.push_back(port);
    return ports;
}

bool NodeNames::fits(const std::string& pattern, const std::string& description)
{
    const std::string host = description.substr(0, description.find(' '));
    return !description.empty() && (fnmatch(pattern.c_str(), description.c_str(), FNM_CASEFOLD) == 0 ||
                                    fnmatch(pattern.c_str(), host.c_str(), FNM_CASEFOLD) == 0);
}

} // namespace sacache
