#pragma once

#include "agent/core/served_port.hpp"
#include "netlink/neighbour_table.hpp"

namespace sacache {

// With `watch_neighbours`, drops the paths to an IPoIB peer whose neighbour entry fails, goes or changes.
class NeighbourWatch final : public Service {
public:
    explicit NeighbourWatch(ServedPort& port);

    void reconfigured() override;
    void describe(nlohmann::json& port) const override;

private:
    void heard(const NeighbourTable::Event& event);

    ServedPort& port_;
    std::optional<NeighbourTable> table_;
    std::optional<Watch> watch_;
    std::uint64_t events_ = 0;
    std::uint64_t losses_ = 0;
};

} // namespace sacache
