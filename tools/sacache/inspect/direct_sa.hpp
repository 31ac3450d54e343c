#pragma once

#include "mad/query_key.hpp"
#include "umad/sa_wire.hpp"

#include <vector>

namespace sacache {

// Asks the SA one query at a time, on a port of its own, so that neither the cache nor the agent has a say.
class DirectSa final : SaTransaction {
public:
    // Throws if this host has no such port, or it cannot be opened.
    explicit DirectSa(Guid port);

    // Whether the port still has the P_Key that the query travels on.
    bool can_send(const QueryKey& key) const { return port_.address_of_sa(key.route()).has_value(); }
    // The whole response, whatever its status. Empty if the SA stays silent or busy.
    std::vector<std::uint8_t> ask(const QueryKey& key, Millis timeout);

private:
    int transmit(const SaRequest& request, Millis timeout) override { return wire_.transmit(request, timeout); }
    void on_reply(SaReply reply) override;

    PortState port_;
    SaWire wire_;
    SaReply reply_;
    std::vector<std::uint8_t> response_;
};

} // namespace sacache
