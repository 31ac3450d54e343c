#pragma once

#include "support/fake/fake_host.hpp"
#include "support/fake/model_sa.hpp"

namespace sacache::test {

struct FakeFabricOptions {
    int hosts = 2048; // At most 49,000.
    int ports = 1;
};

// A fake host whose SA is the model: for subnets larger than ibsim can hold, and for changes that must happen at an
// exact moment. Other tests should use OpenSmFabric.
class FakeFabric : public FakeHost {
public:
    explicit FakeFabric(FakeFabricOptions options = {});

    // Calls the function with the ModelSa, whose port indexes are host numbers, and returns what it returns.
    template <typename Function>
    auto with_sa(Function function)
    {
        const auto lock = lock_link();
        return function(sa());
    }

    void restart_sa() override;

private:
    ModelSa& sa();
};

} // namespace sacache::test
