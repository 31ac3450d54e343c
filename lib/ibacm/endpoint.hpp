// What ibacm opens: ports, an endpoint for each partition of a port, and the local addresses of an endpoint.
#pragma once

#include "client/forwarder.hpp"
#include "ibacm/address.hpp"

#include <infiniband/acm_prov.h>

namespace sacache::ibacm {

// The way to the cache for the callers of one origin.
struct Lane {
    Lane(const PortState& port, Origin origin, Forwarder::Listener& listener)
        : client(port, origin, mode_from_environment()), forwarder(client, listener)
    {
    }

    Client client;
    Forwarder forwarder;
};

struct Port {
    Port(const PortState& state, Forwarder::Listener& listener)
        : gid(state.gid()), programs(state, Origin::ibacm, listener), kernel(state, Origin::kernel, listener)
    {
    }

    Gid gid;
    Lane programs;
    Lane kernel;
};

struct Endpoint {
    // In ibacm's totals too. ibacm counts resolutions and their failures there by itself.
    void count_everywhere(int counter)
    {
        ++counters[counter];
        acm_increment_counter(counter);
    }

    Port& port;
    const acm_endpoint* handle;
    PKey pkey;
    std::array<std::uint64_t, ACM_MAX_COUNTER> counters{};
};

struct LocalAddress {
    Endpoint& endpoint;
    Address address;
    // The network interface that has it, or zero.
    int interface = 0;
};

} // namespace sacache::ibacm
