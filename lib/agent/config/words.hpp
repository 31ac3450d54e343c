// Numbers, durations and names as people write them, in the config file and on the command line alike.
#pragma once

#include "base/clock.hpp"
#include "mad/port_state.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sacache {

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

// Decimal, or hex after 0x or 0X. Underscores may part the digits.
std::optional<std::uint64_t> parse_number(std::string_view text);

// Seconds, or a number with one of ms, s, m, h and d: "0.5", "500ms", "15 min".
std::optional<Millis> parse_duration(std::string_view text);
// In the largest unit that loses nothing, so that parse_duration() gives it back.
std::string duration_text(Millis span);

// The word that `typed` is most likely a slip for. Empty if none is near.
std::string nearest_word(std::string_view typed, const std::vector<std::string>& words);

// Safe to show on a terminal, on one line: control characters and broken UTF-8 become \xNN.
std::string printable(std::string_view text);

// A GUID, a device, or a device and a number as in "mlx5_0/1".
bool is_port_name(std::string_view name);
// An empty name stands for every port.
bool names_port(std::string_view name, const PortState& port);

} // namespace sacache
