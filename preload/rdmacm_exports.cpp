// The functions of librdmacm that we interpose. Each only forwards.
#include "rdmacm/interposer.hpp"
#include "rdmacm/real_rdmacm.hpp"

using namespace sacache;

namespace {

template <auto ours, auto theirs, class... Arguments>
auto forward_call(Arguments... arguments)
{
    const RealRdmacm& rdmacm = real_rdmacm();
    Interposer* interposer = Interposer::get();
    return interposer ? (interposer->*ours)(arguments...) : (rdmacm.*theirs)(arguments...);
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

int rdma_resolve_route(rdma_cm_id* id, int timeout_ms)
{
    return forward_call<&Interposer::resolve_route, &RealRdmacm::resolve_route>(id, timeout_ms);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space ps)
{
    return forward_call<&Interposer::create_id, &RealRdmacm::create_id>(channel, id, context, ps);
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, size_t optlen)
{
    return forward_call<&Interposer::set_option, &RealRdmacm::set_option>(id, level, optname, optval, optlen);
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel)
{
    return forward_call<&Interposer::migrate_id, &RealRdmacm::migrate_id>(id, channel);
}

int rdma_destroy_id(rdma_cm_id* id)
{
    return forward_call<&Interposer::destroy_id, &RealRdmacm::destroy_id>(id);
}

void rdma_destroy_ep(rdma_cm_id* id)
{
    forward_call<&Interposer::destroy_ep, &RealRdmacm::destroy_ep>(id);
}

void rdma_destroy_event_channel(rdma_event_channel* channel)
{
    forward_call<&Interposer::destroy_event_channel, &RealRdmacm::destroy_event_channel>(channel);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event)
{
    return forward_call<&Interposer::get_cm_event, &RealRdmacm::get_cm_event>(channel, event);
}

int rdma_ack_cm_event(rdma_cm_event* event)
{
    return forward_call<&Interposer::ack_cm_event, &RealRdmacm::ack_cm_event>(event);
}

} // extern "C"
#pragma GCC visibility pop
