#include "agent/services.hpp"

#include "agent/paths/queries.hpp"
#include "agent/plugins/plugin_list.hpp"

namespace sacache {

void add_services(ServedPort& port)
{
    auto& subscriptions = port.add<Subscriptions>();
    auto& auditor = port.add<Auditor>(subscriptions);
    auto& replicator = port.add<Replicator>(subscriptions, auditor);
    port.add<Queries>(subscriptions, auditor, replicator);
    port.add<PluginList>();
}

} // namespace sacache
