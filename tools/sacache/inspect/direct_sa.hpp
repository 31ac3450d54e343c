#pragma once

#include "base/clock.hpp"
#include "mad/query_key.hpp"

#include <vector>

namespace sacache {

// Asks the SA one query at a time, on a port of its own, so that neither the cache nor the agent has a say.
class DirectSa {
public:
    // Throws if this host has no such port, or it cannot be opened.
    explicit DirectSa(Guid port);
    DirectSa(const DirectSa&) = delete;
    DirectSa& operator=(const DirectSa&) = delete;
    ~DirectSa();

    // Whether the port still has the P_Key that the query travels on.
    bool can_send(const QueryKey& key) const { return port_.address_of_sa(key.route()).has_value(); }
    // The whole response, whatever its status. Empty if the SA stays silent or busy.
    std::vector<std::uint8_t> ask(const QueryKey& key, Millis timeout);

private:
    std::vector<std::uint8_t> receive(Millis deadline);

    PortState port_;
    int fd_ = -1;
    int agent_ = -1;
    std::uint32_t tid_ = 0;
};

} // namespace sacache
