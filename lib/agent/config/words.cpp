#include "agent/config/words.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fmt/core.h>

namespace sacache {
namespace {

struct TimeUnit {
    Millis length;
    std::array<std::string_view, 4> names;
};

constexpr std::array<TimeUnit, 5> time_units{{
    {86'400'000, {"d", "day", "days", "d"}},
    {3'600'000, {"h", "hr", "hour", "hours"}},
    {60'000, {"m", "min", "minute", "minutes"}},
    {1'000, {"s", "sec", "second", "seconds"}},
    {1, {"ms", "msec", "millisecond", "milliseconds"}},
}};

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b)
{
    std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
    for (std::size_t i = 0; i <= a.size(); ++i)
        for (std::size_t j = 0; j <= b.size(); ++j) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] =
                std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[a.size()][b.size()];
}

// The bytes of the character that `text` starts with; zero if it is broken or would steer a terminal.
std::size_t visible_character_size(std::string_view text)
{
    const auto first = static_cast<unsigned char>(text[0]);
    if (first < 0x80)
        return first >= 0x20 && first != 0x7f;
    const std::size_t size = first >= 0xf8 ? 0 : first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 0;
    if (size == 0 || size > text.size())
        return 0;
    char32_t code = first & (0x7f >> size);
    for (const char next : text.substr(1, size - 1)) {
        if ((next & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (next & 0x3f);
    }
    constexpr std::array<char32_t, 5> lowest{0, 0, 0xa0, 0x800, 0x1'0000};
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    const bool reorders_lines = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < lowest[size] || code > 0x10'ffff || surrogate || reorders_lines ? 0 : size;
}

struct PortName {
    std::optional<std::uint64_t> guid;
    std::string device;
    std::optional<std::uint64_t> number;
};

std::optional<PortName> parse_port_name(std::string_view text)
{
    const std::string name = lower_case(trimmed(text));
    if (name.starts_with("0x")) {
        const auto guid = parse_number(name);
        return guid ? std::optional(PortName{.guid = guid}) : std::nullopt;
    }
    const std::size_t slash = name.find_first_of("/:");
    PortName port{.device = name.substr(0, slash)};
    if (port.device.empty() || port.device.size() >= sizeof PortState::device || !std::isalpha(port.device[0] & 0xff) ||
        port.device.find_first_of(" \t,*") != std::string::npos)
        return {};
    if (slash != std::string::npos) {
        port.number = parse_number(name.substr(slash + 1));
        if (!port.number || *port.number > 254)
            return {};
    }
    return port;
}

} // namespace

std::string_view trimmed(std::string_view text)
{
    constexpr std::string_view blanks = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lower_case(std::string_view text)
{
    std::string lower(text);
    for (char& letter : lower)
        if (letter >= 'A' && letter <= 'Z')
            letter += 'a' - 'A';
    return lower;
}

std::optional<std::uint64_t> parse_number(std::string_view text)
{
    std::string digits = lower_case(trimmed(text));
    std::erase(digits, '_');
    const bool hex = digits.starts_with("0x");
    const char* end = digits.data() + digits.size();
    std::uint64_t value = 0;
    const auto [stop, error] = std::from_chars(digits.data() + (hex ? 2 : 0), end, value, hex ? 16 : 10);
    return error == std::errc{} && stop == end ? std::optional(value) : std::nullopt;
}

std::optional<Millis> parse_duration(std::string_view text)
{
    const std::string lower = lower_case(trimmed(text));
    double count = 0;
    const auto [stop, error] = std::from_chars(lower.data(), lower.data() + lower.size(), count);
    if (error != std::errc{} || !(count >= 0))
        return {};
    const std::string_view name = trimmed(std::string_view(lower).substr(stop - lower.data()));
    for (const TimeUnit& unit : time_units) {
        const double span = count * static_cast<double>(unit.length);
        if (std::ranges::count(unit.names, name.empty() ? "s" : name) && span < static_cast<double>(forever))
            return std::llround(span);
    }
    return {};
}

std::string duration_text(Millis span)
{
    for (const TimeUnit& unit : time_units)
        if (span != 0 && span % unit.length == 0)
            return fmt::format("{}{}", span / unit.length, unit.names[0]);
    return "0s";
}

std::string nearest_word(std::string_view typed, const std::vector<std::string>& words)
{
    const std::string lower = lower_case(typed.substr(0, 64));
    std::string nearest;
    std::size_t least = lower.size() / 3 + 2;
    for (const std::string& word : words) {
        std::size_t distance = edit_distance(lower, word);
        if (std::min(lower.size(), word.size()) >= 4 && (word.starts_with(lower) || lower.starts_with(word)))
            distance = std::min<std::size_t>(distance, 2);
        if (distance < least && distance < word.size()) {
            least = distance;
            nearest = word;
        }
    }
    return nearest;
}

std::string printable(std::string_view text)
{
    std::string shown;
    while (!text.empty()) {
        const std::size_t size = visible_character_size(text);
        shown += size ? std::string(text.substr(0, size)) : fmt::format("\\x{:02x}", text[0] & 0xff);
        text.remove_prefix(size ? size : 1);
    }
    return shown;
}

bool is_port_name(std::string_view name)
{
    return parse_port_name(name).has_value();
}

bool names_port(std::string_view name, const PortState& port)
{
    const auto parsed = parse_port_name(name);
    if (!parsed)
        return name.empty();
    if (parsed->guid)
        return Guid{*parsed->guid} == port.guid;
    return parsed->device == lower_case({port.device, strnlen(port.device, sizeof port.device)}) &&
           parsed->number.value_or(port.number) == port.number;
}

} // namespace sacache
