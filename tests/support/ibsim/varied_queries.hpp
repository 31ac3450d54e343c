#pragma once

#include "support/ibsim/fabric_fixture.hpp"

namespace sacache::test {

// A fabric on which P_Key, ServiceID and QoS class all change the answer.
FabricOptions varied_fabric(int hosts, int lmc);

// Seeded path queries of every shape, with the SA's own response to each.
class VariedQueries {
public:
    VariedQueries(FabricFixture& scene, int lmc, unsigned seed);

    // Checks every response against the SA's, and returns how many path queries reached the SA.
    unsigned compare(Client& client) const;
    // At most this many may reach the SA once all have been asked.
    unsigned uncacheable() const { return uncacheable_; }
    size_t size() const { return requests_.size(); }

private:
    FabricFixture& scene_;
    std::vector<Request> requests_;
    std::vector<std::string> expected_;
    unsigned uncacheable_ = 0;
};

} // namespace sacache::test
