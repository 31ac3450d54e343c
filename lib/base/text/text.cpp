#include "base/text/text.hpp"

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <cmath>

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

// False for what would steer a terminal or reorder a line.
bool is_visible(char32_t code)
{
    return code >= 0x20 && (code < 0x7f || code >= 0xa0) && (code < 0x2028 || code > 0x202e) &&
           (code < 0x2066 || code > 0x2069) && boost::locale::utf::is_valid_codepoint(code);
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

std::vector<std::string> split(std::string_view text, std::string_view separators)
{
    std::vector<std::string> parts;
    for (std::size_t start = 0; (start = text.find_first_not_of(separators, start)) != std::string_view::npos;)
        start += parts.emplace_back(text.substr(start, text.find_first_of(separators, start) - start)).size();
    return parts;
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

std::string size_text(std::size_t bytes)
{
    return bytes % (1 << 20) == 0 ? fmt::format("{} MiB", bytes >> 20) : fmt::format("{} KiB", bytes >> 10);
}

std::string suggestion(std::string_view typed, const std::vector<std::string>& words)
{
    const std::string lower = lower_case(typed.substr(0, 64));
    std::string nearest;
    std::size_t best = lower.size() / 3 + 2;
    for (const std::string& word : words) {
        std::size_t distance = edit_distance(lower, word);
        if (std::min(lower.size(), word.size()) >= 4 && (word.starts_with(lower) || lower.starts_with(word)))
            distance = std::min<std::size_t>(distance, 2);
        if (distance < best && distance < word.size()) {
            best = distance;
            nearest = word;
        }
    }
    return nearest.empty() ? "" : "; did you mean \"" + nearest + "\"?";
}

std::string printable(std::string_view text)
{
    std::string shown;
    while (!text.empty()) {
        auto end = text.begin();
        const bool is_shown = is_visible(boost::locale::utf::utf_traits<char>::decode(end, text.end()));
        shown += is_shown ? std::string(text.begin(), end) : fmt::format("\\x{:02x}", text[0] & 0xff);
        text.remove_prefix(is_shown ? end - text.begin() : 1);
    }
    return shown;
}

std::string quotation(std::string_view text)
{
    constexpr std::size_t max_shown = 80;
    return '"' + printable(text.substr(0, max_shown)) + (text.size() > max_shown ? "...\"" : "\"");
}

} // namespace sacache
