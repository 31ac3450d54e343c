#pragma once

#include "support/ibsim/fabric.hpp"

namespace sacache::test {

std::string provider_library();
// What stands in for libibverbs where there is no kernel driver.
std::string verbs_stub();
// The IPv4 address that the hosts file gives to a simulated host, beside its name.
std::string ip_of(int host);

struct IbacmOptions {
    // Or ibacm's own, "ibacmp".
    std::string provider = "sacache";
    // More lines for ibacm_opts.cfg and ibacm_addr.cfg.
    std::string options = {};
    std::string addresses = {};
    // More libraries to preload on ibsim.
    std::string preload = {};
    Environment environment = {};
};

// Stock ibacm on host 0. The constructors return when it serves; from then on, new clients reach this one.
class Ibacm {
public:
    // On ibsim, with libibverbs stubbed. It needs enter_private_namespaces().
    explicit Ibacm(Fabric& fabric, const IbacmOptions& options = {});
    // In the QEMU guest. The command gives the environment, and `device` and `hosts` describe the fabric.
    Ibacm(const Command& on_host, const std::string& device, int hosts, const IbacmOptions& options);

    Process& process() { return process_; }
    std::string log() const { return read_file(directory_ / "log"); }
    // At first it lists every host.
    std::string hosts_file() const { return directory_ / "hosts"; }

    Outcome acme(Arguments arguments) const;
    // On ibsim, a librdmacm program that prints the route to each of these IP addresses: see programs/rdma_resolve.c.
    Command rdma_resolve(const Arguments& destinations) const;

private:
    Command prepare(Command command, const std::string& device, int host_count, const IbacmOptions& options) const;

    TempDir directory_;
    Process process_;
};

} // namespace sacache::test
