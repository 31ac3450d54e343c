#include "rdmacm/real_rdmacm.hpp"

#include "base/next_functions.hpp"

#include <dlfcn.h>

namespace sacache {
namespace {

RealRdmacm find_real_rdmacm()
{
    constexpr const char* library = "librdmacm.so.1";
    // Never closed: a program may unload the plug-in that brought the library in, and load it again.
    if (!dlopen(library, RTLD_LAZY | RTLD_NOLOAD))
        dlerror();

    RealRdmacm rdmacm{};
    find_next_function(rdmacm.ack_cm_event, "rdma_ack_cm_event", library);
    find_next_function(rdmacm.create_id, "rdma_create_id", library);
    find_next_function(rdmacm.destroy_ep, "rdma_destroy_ep", library);
    find_next_function(rdmacm.destroy_event_channel, "rdma_destroy_event_channel", library);
    find_next_function(rdmacm.destroy_id, "rdma_destroy_id", library);
    find_next_function(rdmacm.get_cm_event, "rdma_get_cm_event", library);
    find_next_function(rdmacm.migrate_id, "rdma_migrate_id", library);
    find_next_function(rdmacm.resolve_addr, "rdma_resolve_addr", library);
    find_next_function(rdmacm.resolve_route, "rdma_resolve_route", library);
    find_next_function(rdmacm.set_option, "rdma_set_option", library);
    return rdmacm;
}

} // namespace

const RealRdmacm& real_rdmacm()
{
    return NextFunctions<RealRdmacm, find_real_rdmacm>::get();
}

} // namespace sacache
