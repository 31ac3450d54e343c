#pragma once

#include "support/fake/rig.hpp"

#include <thread>

namespace sacache::test {

// A guest with one host, whose SA has the 2,048 hosts of subnet.hpp and can misbehave. A thread on the SM's adapter
// hands each request through the gate to OpenSM, which runs outside at full speed, and each response to the kernel.
class GuestRig : public Rig {
public:
    GuestRig();
    ~GuestRig() override;

    void remove_device() override;

private:
    void relay();
    void stop_relay();

    int port_;
    int agent_;
    int stop_;
    std::thread thread_;
};

// Throws if the command fails.
void run_in_shell(const std::string& command);

} // namespace sacache::test
