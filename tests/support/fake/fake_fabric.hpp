#pragma once

#include "support/fake/fake_driver.hpp"
#include "support/fake/model_sa.hpp"
#include "support/fake/rig.hpp"

#include <atomic>
#include <thread>

namespace sacache::test {

struct FakeFabricOptions {
    int hosts = 2048; // At most 49,000.
    int ports = 1;    // Port n of this host is host n of the subnet, on the device "fake<n>".
};

// A host on a subnet larger than ibsim can hold, for any number of processes. They use the real libibumad, with
// device.c below it; the driver and the SA are a thread of this process.
class FakeFabric : public Rig {
public:
    explicit FakeFabric(FakeFabricOptions options = {});
    ~FakeFabric() override;

    // Calls the function with the ModelSa, whose port indexes are host numbers, and returns what it returns.
    template <typename Function>
    auto with_sa(Function function)
    {
        const std::lock_guard lock(mutex_);
        wake(); // To send the Reports that it raises, once the lock is free.
        return function(sa_);
    }

    // Of the first port.
    void remove_device() override;
    // Its mode and owner decide who may open the port.
    std::string device_path(int port) const { return directory() + "/dev/infiniband/umad" + std::to_string(port); }

private:
    void describe_port(int port) const;
    void carry(size_t port, const umad_sa_packet& mad);
    void serve();
    void wake() const;

    std::mutex mutex_;
    ModelSa sa_;
    FakeDriver driver_;
    int wakeup_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

} // namespace sacache::test
