#include "agent/services.hpp"

#include "agent/paths/queries.hpp"

namespace sacache {

void add_services(ServedPort& port)
{
    auto& subscriptions = port.add<Subscriptions>();
    auto& auditor = port.add<Auditor>(subscriptions);
    auto& replicator = port.add<Replicator>(subscriptions, auditor);
    port.add<Queries>(subscriptions, auditor, replicator);
}

} // namespace sacache
