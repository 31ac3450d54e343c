// The kinds of value that config keys and command-line options take.
#pragma once

#include "base/text/text.hpp"

#include <algorithm>
#include <fmt/format.h>
#include <functional>

namespace sacache {

// It reads into a variable, which must outlive it.
struct Syntax {
    // Follows the word "expected".
    std::string expected;
    // Sets the variable. False if the text is not of this kind.
    std::function<bool(const std::string&)> accept;
    // All valid texts, if they are few.
    std::vector<std::string> words;

    // `found` is `text` as the message should show it.
    std::string error(std::string_view text, std::string_view found) const
    {
        return fmt::format("expected {}, found {}{}", expected, found, suggestion(text, words));
    }
};

template <class Value>
Syntax number_syntax(Value& value, std::uint64_t min, std::uint64_t max)
{
    return {fmt::format("a whole number from {} to {}", min, max), [&value, min, max](const std::string& text) {
                const auto parsed = parse_number(text);
                const std::uint64_t number = parsed.value_or(0);
                const bool is_valid = parsed && number >= min && number <= max;
                value = is_valid ? static_cast<Value>(number) : value;
                return is_valid;
            }};
}

inline Syntax duration_syntax(Millis& value, Millis min, Millis max)
{
    return {fmt::format(R"(seconds or a duration such as "500ms", "30s" or "15m", from {} to {})", duration_text(min),
                        duration_text(max)),
            [&value, min, max](const std::string& text) {
                value = parse_duration(text).value_or(-1);
                return value >= min && value <= max;
            }};
}

// `value` becomes the index of the word, which may be in either letter case.
template <class Value>
Syntax choice_syntax(Value& value, const std::vector<std::string>& words)
{
    const auto accept = [&value, words](const std::string& text) {
        const std::size_t index = std::ranges::find(words, lower_case(text)) - words.begin();
        value = static_cast<Value>(index % words.size());
        return index < words.size();
    };
    return {fmt::format("one of \"{}\"", fmt::join(words, "\", \"")), accept, words};
}

} // namespace sacache
