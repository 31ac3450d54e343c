// What ibacm opens: ports, an endpoint for each partition of a port, and the local addresses of an endpoint.
#pragma once

#include "client/own_request.hpp"
#include "ibacm/address.hpp"

#include <infiniband/acm_prov.h>

namespace sacache::ibacm {

struct Port {
    explicit Port(const PortState& state)
        : gid(state.gid()), programs(state, Origin::ibacm, mode_from_environment()),
          kernel(state, Origin::kernel, mode_from_environment())
    {
    }

    Gid gid;
    Resolver programs;
    Resolver kernel;
    // ibacm has a queue of its own, which also bounds what is at the SA.
    SaEngine wire{1'024};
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
