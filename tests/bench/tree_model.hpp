#pragma once

#include "support/fake/fake_host.hpp"

namespace sacache::test {

// A fake host whose SA models a uniform fat tree of three levels, as far as a publisher reads
// it. Each reading of SMInfo shows one more light sweep, so a pass reads the subnet twice.
class TreeModel : public FakeHost {
public:
    static constexpr int hosts_per_leaf = 48;

    // At most 48,000.
    explicit TreeModel(int hosts);
    void restart_sa() override { throw std::logic_error("the model of a tree cannot restart"); }

    // With the SM's adapter and the switches.
    size_t end_ports();
};

} // namespace sacache::test
