// Subscriptions to the SM's traps, and the Reports that they bring.
#pragma once

#include "mad/sa_mad.hpp"

#include <infiniband/umad_sm.h>
#include <optional>

namespace sacache {

// One of the traps 64 to 67: a port came or went, or a group was created or deleted.
struct Notice {
    std::uint16_t trap = 0;
    Gid gid;

    // Empty unless `report` carries one.
    static std::optional<Notice> in(MadView report);
};

SaPacket make_subscription(std::uint16_t trap, bool subscribe);

// Its answer is empty once the SA has forgotten the port's subscriptions.
SaPacket make_subscriptions_query(const Gid& subscriber);
// Whether that answer has a subscription to the trap.
bool lists_subscription(MadView response, std::uint16_t trap);

SaPacket make_report_response(MadView report);

} // namespace sacache
