#pragma once

#include "support/ibsim/fabric.hpp"

#include <infiniband/verbs.h>

namespace sacache::test {

std::string provider_library();
// The IPv4 address that the hosts file gives to a simulated host, beside its name.
std::string ip_of(int host);

struct IbacmOptions {
    // Or ibacm's own, "ibacmp".
    std::string provider = "sacache";
    // More lines for ibacm_opts.cfg and ibacm_addr.cfg.
    std::string options = {};
    std::string addresses = {};
    // More libraries to preload.
    std::string preload = {};
    Environment environment = {};
};

// Stock ibacm on host 0, with libibverbs stubbed. It needs enter_private_namespaces(). The constructor returns when
// it serves; from then on, new clients reach this one.
class Ibacm {
public:
    explicit Ibacm(Fabric& fabric, const IbacmOptions& options = {});

    Process& process() { return process_; }
    std::string log() const { return read_file(directory_ / "log"); }
    // At first it lists every host.
    std::string hosts_file() const { return directory_ / "hosts"; }
    // As from the adapter. It returns at once.
    void raise(ibv_event_type event) const;

    Outcome acme(Arguments arguments) const;
    // A librdmacm program that prints the route to each of these IP addresses: see programs/rdma_resolve.c.
    Command rdma_resolve(const Arguments& destinations) const;

private:
    Command prepare(Fabric& fabric, const IbacmOptions& options) const;

    TempDir directory_;
    Process process_;
};

} // namespace sacache::test
