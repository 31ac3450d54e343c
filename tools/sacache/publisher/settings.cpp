#include "publisher/settings.hpp"

#include "agent/warm/rdma_cm_classes.hpp"
#include "agent/warm/sa_trust.hpp"

namespace sacache {

PublisherSettings::PublisherSettings(const PublisherOptions& options)
    : key(publish::SigningKey::read(options.key_file)), config(load_config(options.config_path))
{
    if (config.sa_key_file.empty())
        throw publish::Refusal(fmt::format("the SA shows P_Key tables only to those who have its key (set sa_key_file "
                                           "in {})",
                                           printable(config_file_name(options.config_path))));
    sa_key = read_sa_key(config.sa_key_file);
}

std::vector<publish::QueryKind> further_kinds(const publish::PKeySet& pkeys, const Equivalence& equivalence,
                                              std::size_t max_count)
{
    std::vector<IpoibInterface> interfaces;
    for (const PKey pkey : pkeys)
        interfaces.push_back({.pkey = PKey(raw(pkey) | 0x8000), .has_ipv4 = true, .has_ipv6 = true});

    std::vector<publish::QueryKind> kinds;
    const auto add = [&](const publish::QueryKind& kind) {
        if (kinds.size() < max_count && std::ranges::find(kinds, kind) == kinds.end())
            kinds.push_back(kind);
    };
    for (const PathClass& path_class : rdma_cm_classes(interfaces, equivalence, {})) {
        const PathQuery query = path_class.query();
        const PathView path(query.record());
        add({path.pkey(), query.mask() & path_mask::service_id ? std::optional(path.service_id()) : std::nullopt,
             query.mask() & path_mask::qos_class ? std::optional(path.qos_class()) : std::nullopt});
    }
    for (const IpoibInterface& interface : interfaces)
        add({interface.pkey});
    return kinds;
}

} // namespace sacache
