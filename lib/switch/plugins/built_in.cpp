#include "switch/plugins/built_in.hpp"

#include "switch/plugins/multicast_plugin.hpp"
#include "switch/plugins/query_plugin.hpp"

#include <new>

namespace sacache {

void attach_plugins(Port& port)
{
    port.attach(new (std::nothrow) QueryPlugin(UMAD_SA_ATTR_PATH_REC));
    port.attach(new (std::nothrow) QueryPlugin(UMAD_SA_ATTR_MCMEMBER_REC));
    port.attach(new (std::nothrow) MulticastPlugin);
}

} // namespace sacache
