#include "agent/services.hpp"

#include "agent/activity/reports.hpp"
#include "agent/api/api_service.hpp"
#include "agent/cm/dispatcher.hpp"
#include "agent/features.hpp"
#include "agent/groups/groups.hpp"
#include "agent/health/port_health.hpp"
#include "agent/neighbours/neighbour_watch.hpp"
#include "agent/netlink/kernel_queries.hpp"
#include "agent/plugins/plugin_list.hpp"
#include "agent/relay/relaying.hpp"
#include "agent/snapshot/snapshots.hpp"
#include "agent/warm/warmer.hpp"

namespace sacache {

void add_services(ServedPort& port)
{
    auto& recorder = port.add<Recorder>();
    auto& subscriptions = port.add<Subscriptions>();
    auto& news = port.add<GenerationNews>();
    if constexpr (has_relay)
        port.add<Relaying>(subscriptions, news);
    auto& auditor = port.add<Auditor>();
    auto& replicator = port.add<Replicator>(subscriptions);
    auto& sharing = port.add<Sharing>(auditor);
    auto& wire = port.add<WireRequests>(recorder, sharing);
    auto& logs = port.add<ClientLogs>(recorder, wire);
    port.add<Reports>(recorder, wire, logs);
    auto& queries = port.add<Queries>(subscriptions, auditor, replicator, sharing, recorder);
    if constexpr (has_netlink)
        port.add<KernelQueries>(queries, logs);
    port.add<PluginList>();
    port.add<ApiService>(subscriptions);
    auto& published = port.add<PublishedTables>(subscriptions, news, sharing);
    auto& trust = port.add<SaTrust>();
    auto& directory = port.add<NodeDirectory>(trust, published, false);
    auto& directory_with_key = port.add<NodeDirectory>(trust, published, true);
    port.add<Warmer>(replicator, sharing, trust, published, directory, directory_with_key);
    port.add<Groups>(recorder);
    port.add<Snapshots>(replicator, trust, sharing);
    port.add<CmDispatcher>();
    if constexpr (has_netlink)
        port.add<NeighbourWatch>();
    port.add<PortHealth>();
}

} // namespace sacache
