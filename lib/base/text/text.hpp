// Numbers, durations and words as people write them, in files and on the command line alike.
#pragma once

#include "base/clock.hpp"

#include <cerrno>
#include <fmt/core.h>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace sacache {

// Input that cannot be used. Its text names the place and the cause, and is safe to print. `code` is an errno.
struct InputError : std::runtime_error {
    explicit InputError(const std::string& what, int errno_code = EINVAL) : runtime_error(what), code(errno_code) {}
    int code;
};

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
// At any of the separators. Empty parts are left out.
std::vector<std::string> split(std::string_view text, std::string_view separators);

// Decimal, or hex after 0x or 0X. Underscores may separate the digits.
std::optional<std::uint64_t> parse_number(std::string_view text);

// The longest duration that any setting takes.
inline constexpr Millis max_duration = Millis{365} * 24 * 3'600'000;
// Seconds, or a number with one of ms, s, m, h and d: "0.5", "500ms", "15 min".
std::optional<Millis> parse_duration(std::string_view text);
// In the largest unit that loses nothing, so that parse_duration() gives it back.
std::string duration_text(Millis span);
// For a whole number of KiB: "4 KiB", "64 MiB".
std::string size_text(std::size_t bytes);

// `; did you mean "WORD"?`, with the word that is nearest to `typed`. Empty if none is near.
std::string suggestion(std::string_view typed, const std::vector<std::string>& words);

// Safe to show on a terminal, on one line: control characters and broken UTF-8 become \xNN.
std::string printable(std::string_view text);
// Printable, in double quotes, and cut short if it is long.
std::string quotation(std::string_view text);

} // namespace sacache
