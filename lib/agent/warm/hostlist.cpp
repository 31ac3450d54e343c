#include "agent/warm/hostlist.hpp"

#include <algorithm>

namespace sacache {
namespace {

constexpr std::size_t max_digits = 18;

InputError bad_hostlist(std::string_view written, std::string_view cause)
{
    return InputError(fmt::format("{} is no hostlist: {}", quotation(written), cause));
}

InputError too_many_names(std::string_view written)
{
    return InputError(
        fmt::format("{} makes more than 1,000,000 names (to warm the whole fabric, give none)", quotation(written)),
        E2BIG);
}

std::optional<std::uint64_t> parse_digits(std::string_view text)
{
    const bool is_decimal = text.size() <= max_digits && text.find_first_not_of("0123456789") == std::string_view::npos;
    return is_decimal ? parse_number(text) : std::nullopt;
}

} // namespace

void Hostlist::add(std::string_view text)
{
    std::size_t start = 0;
    bool in_brackets = false;
    for (std::size_t at = 0; at <= text.size(); ++at) {
        const char next = at < text.size() ? text[at] : '\n';
        if (next == '\n' || (next == ',' && !in_brackets)) {
            if (const auto written = trimmed(text.substr(start, at - start)); !written.empty())
                add_pattern(written);
            start = at + 1;
        }
        in_brackets = next == '[' || (in_brackets && next != ']');
    }
}

void Hostlist::add_pattern(std::string_view written)
{
    Pattern pattern;
    std::size_t count = 1;
    std::size_t number_length = 0;
    for (std::string_view rest = written; !rest.empty();) {
        const std::size_t open = std::min(rest.find_first_of("[]"), rest.size());
        pattern.text += rest.substr(0, open);
        if (open == rest.size())
            break;
        const std::size_t close = rest.find_first_of("[]", open + 1);
        if (rest[open] != '[' || close == std::string_view::npos || rest[close] != ']')
            throw bad_hostlist(written, "its brackets do not pair up");

        auto ranges = parse_ranges(rest.substr(open + 1, close - open - 1), written);
        count *= ranges.back().end;
        if (count > max_names)
            throw too_many_names(written);
        number_length += std::ranges::max(ranges, {}, &Range::longest).longest;
        pattern.brackets.push_back({pattern.text.size(), std::move(ranges)});
        rest.remove_prefix(close + 1);
    }
    if (pattern.text.size() + number_length > max_name)
        throw bad_hostlist(written, fmt::format("a name has at most {} characters", max_name));
    pattern.end = size() + count;
    if (pattern.end > max_names)
        throw too_many_names(written);
    patterns_.push_back(std::move(pattern));
}

std::vector<Hostlist::Range> Hostlist::parse_ranges(std::string_view inside, std::string_view written)
{
    std::vector<Range> ranges;
    std::size_t count = 0;
    for (std::size_t start = 0; start <= inside.size();) {
        const std::string_view range = inside.substr(start, inside.find(',', start) - start);
        start += range.size() + 1;
        const std::size_t dash = range.find('-');
        const std::string_view first_text = trimmed(range.substr(0, dash));
        const auto first = parse_digits(first_text);
        const auto last = dash == std::string_view::npos ? first : parse_digits(trimmed(range.substr(dash + 1)));
        if (!first || !last)
            throw bad_hostlist(written, "brackets hold numbers and ranges, as in [1-4,7]");
        if (*last < *first)
            throw bad_hostlist(written, fmt::format("the range {}-{} runs backwards", *first, *last));
        count += *last - *first + 1;
        if (count > max_names)
            throw too_many_names(written);
        ranges.push_back({*first, first_text.size(), std::max(first_text.size(), std::to_string(*last).size()), count});
    }
    return ranges;
}

std::string Hostlist::operator[](std::size_t index) const
{
    const auto pattern = std::ranges::upper_bound(patterns_, index, {}, &Pattern::end);
    std::size_t rest = index - (pattern == patterns_.begin() ? 0 : std::prev(pattern)->end);
    std::string name = pattern->text;
    // The last bracket counts fastest.
    for (auto bracket = pattern->brackets.rbegin(); bracket != pattern->brackets.rend(); ++bracket) {
        const std::vector<Range>& ranges = bracket->ranges;
        const std::size_t place = rest % ranges.back().end;
        rest /= ranges.back().end;
        const auto range = std::ranges::upper_bound(ranges, place, {}, &Range::end);
        const std::uint64_t number = range->first + place - (range == ranges.begin() ? 0 : std::prev(range)->end);
        name.insert(bracket->position, fmt::format("{:0{}}", number, range->width));
    }
    return name;
}

} // namespace sacache
