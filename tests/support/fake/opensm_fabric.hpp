#pragma once

#include "support/fake/fake_host.hpp"
#include "support/ibsim/fabric.hpp"

namespace sacache::test {

// A fake host whose SA is stock OpenSM, with whole tables, Reports and any number of clients. OpenSM finds the subnet
// on ibsim, and talks to this host through programs/sa_channel.c. The ports' LIDs and P_Keys are those that it set.
class OpenSmFabric : public FakeHost {
public:
    explicit OpenSmFabric(const FabricOptions& options = {}, int ports = 1);

    // For cables, partitions, QoS and the SM. A host that this rig has spoken for can run no program on ibsim.
    Fabric& fabric();
    // Copies the ports' LIDs and P_Keys, and the SM's, from OpenSM. Call it once a change of those has been swept.
    void refresh_ports();
    // Returns when the subnet is up again.
    void restart_sa() override;

    // The first path that OpenSM gives for the query now. Throws if there is none.
    ibv_path_record path(const Request& query);
    // The P_Keys that OpenSM has given a port.
    std::vector<uint16_t> pkeys_of(uint16_t lid);
};

} // namespace sacache::test
