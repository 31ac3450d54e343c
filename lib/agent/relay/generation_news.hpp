#pragma once

#include "agent/core/served_port.hpp"

namespace sacache {

// What Relaying and PublishedTables tell each other, once a second. Zero stands for no generation.
struct GenerationNews final : Service {
    explicit GenerationNews(ServedPort& /*port*/) {}

    bool is_relay = false;
    // The newest that a live publisher offers this port. A relay announces it.
    std::uint64_t offered = 0;
    // The newest that a relay announces to this port, if it is a listener.
    std::uint64_t announced = 0;
};

} // namespace sacache
