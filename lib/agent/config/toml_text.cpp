#include "agent/config/toml_text.hpp"

#include "base/text/text_file.hpp"

#include <algorithm>
#include <utility>

namespace sacache {
namespace {

// Follows strings and comments from line to line, to see what is outside them. toml++ recurses once for each part of
// a dotted key, and takes quadratic time for many tables, so the limits must be checked before it runs.
class TomlScanner {
public:
    // Returns the line with plain spaces for the no-break spaces of text that was pasted from a web page.
    std::string scan(std::string_view rest)
    {
        std::string line;
        dots_ = 0;
        while (!rest.empty()) {
            const bool is_no_break_space = quote_.empty() && rest.starts_with("\xc2\xa0");
            const std::size_t size = is_no_break_space ? 2 : quote_.empty() ? step_outside(rest) : step_in_string(rest);
            line += is_no_break_space ? " " : rest.substr(0, size);
            rest.remove_prefix(std::min(size, rest.size()));
        }
        if (quote_.size() == 1)
            quote_ = {};
        return line;
    }

private:
    static constexpr std::size_t max_depth = 16;
    static constexpr std::size_t max_keys = 4'096;

    // Both return how many bytes they have taken.
    std::size_t step_outside(std::string_view rest)
    {
        const char next = rest.front();
        if (next == '#')
            return rest.size();
        for (const std::string_view quote : {R"(""")", "'''", "\"", "'"})
            if (rest.starts_with(quote))
                return (quote_ = quote).size();
        brackets_ += next == '[' || next == '{';
        brackets_ -= (next == ']' || next == '}') && brackets_ > 0;
        dots_ += next == '.';
        keys_ += next == '=' || next == '.' || next == '[';
        if (brackets_ + dots_ > max_depth)
            throw InputError(fmt::format("brackets and dotted keys nest deeper than the limit of {}", max_depth),
                             E2BIG);
        if (keys_ > max_keys)
            throw InputError(fmt::format("the file has more keys and tables than the limit of {}", max_keys), E2BIG);
        return 1;
    }

    std::size_t step_in_string(std::string_view rest)
    {
        if (!rest.starts_with(quote_))
            return rest.front() == '\\' && quote_.front() == '"' ? 2 : 1;
        // A multi-line string may end in quotes of its own.
        return std::exchange(quote_, {}).size() == 1 ? 1 : std::min(rest.find_first_not_of(rest.front()), rest.size());
    }

    // What ends the string that is open. Empty outside strings.
    std::string_view quote_;
    std::size_t brackets_ = 0;
    // On this line.
    std::size_t dots_ = 0;
    std::size_t keys_ = 0;
};

// Empty unless the line starts with `key =`.
std::string_view key_of_line(std::string_view line)
{
    const std::string_view key = trimmed(line.substr(0, line.find('=')));
    const bool bare = std::ranges::all_of(key, [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-'; });
    return bare && line.find('=') != std::string_view::npos ? key : std::string_view{};
}

// TOML refuses 0X, TRUE, and hex with the top bit set as in a GUID or a ServiceID. None is ambiguous.
std::string in_strict_toml(const std::string& line)
{
    if (key_of_line(line).empty())
        return line;
    const std::size_t start = line.find('=') + 1;
    const std::string value = lower_case(trimmed(std::string_view(line).substr(start, line.find('#') - start)));
    if (value == "true" || value == "false")
        return line.substr(0, start) + value;
    if (value.starts_with("0x") && parse_number(value))
        return line.substr(0, start) + '"' + value + '"';
    return line;
}

} // namespace

toml::table parse_toml(std::string_view text, const std::string& file_name)
{
    constexpr std::size_t max_line = 16 << 10;
    std::vector<std::string> lines;
    std::string strict;
    TomlScanner scanner;
    for_each_line(text, file_name, max_line, [&](std::string_view line, std::size_t) {
        strict += in_strict_toml(scanner.scan(lines.emplace_back(line))) + '\n';
    });
    try {
        return toml::parse(strict);
    } catch (const toml::parse_error& error) {
        const std::size_t number = error.source().begin.line;
        const std::string line = number - 1 < lines.size() ? lines[number - 1] : "";
        const std::string_view key = key_of_line(line);
        if (key.empty())
            throw InputError(fmt::format("{}:{}: {}", file_name, number, printable(error.description())));
        const std::string_view value = trimmed(std::string_view(line).substr(line.find('=') + 1));
        const bool is_bare_word = !value.empty() && value.find_first_of("\"'[{") == std::string_view::npos &&
                                  error.description().find("redefine") == std::string_view::npos;
        const std::string word = printable(trimmed(value.substr(0, value.find('#'))));
        throw InputError(fmt::format("{}:{}: {}: {}", file_name, number, key,
                                     is_bare_word && !word.empty()
                                         ? fmt::format("expected a number, true, false or text in quotes, as in "
                                                       "{} = \"{}\"",
                                                       key, word)
                                         : printable(error.description())));
    }
}

} // namespace sacache
