#include "word_file.hpp"

#include "base/fd.hpp"
#include "log.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace sacache::ibacm {
namespace {

constexpr std::size_t largest_word_file = 64 << 20;
constexpr std::size_t most_faults_logged = 10;
constexpr std::size_t longest_quotation = 120;

std::optional<std::string> read_whole_file(const std::string& path)
{
    // Without O_NONBLOCK a FIFO of that name would hang us.
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (!file)
        return {};
    std::string text;
    std::array<char, 16'384> block;
    while (const ssize_t size = read(file.get(), block.data(), block.size())) {
        if (size < 0 && errno != EINTR)
            return {};
        text.append(block.data(), std::max<ssize_t>(size, 0));
        if (text.size() > largest_word_file) {
            errno = EFBIG;
            return {};
        }
    }
    return text;
}

// Whatever these files can say is ASCII, so any other character only has to stay wrong.
std::string narrowed_utf16(std::string_view text)
{
    const std::size_t low = text[0] == '\xff' ? 0 : 1;
    std::string narrow;
    for (std::size_t at = 2; at + 1 < text.size(); at += 2) {
        const unsigned unit = std::uint8_t(text[at + low]) | std::uint8_t(text[at + 1 - low]) << 8;
        narrow += unit < 0x80 ? char(unit) : unit == 0xa0 ? ' ' : '?';
    }
    return narrow;
}

// How many bytes at the start of `text` are one blank. Joined files have byte order marks in their middle.
std::size_t blank_size(std::string_view text)
{
    using namespace std::string_view_literals;
    for (const auto blank : {" "sv, "\t"sv, "\f"sv, "\x1a"sv, "\xc2\xa0"sv, "\xef\xbb\xbf"sv})
        if (text.starts_with(blank))
            return blank.size();
    return 0;
}

std::vector<std::string> words_of(std::string_view line)
{
    std::vector<std::string> words;
    line = line.substr(0, line.find('#'));
    for (bool in_word = false; !line.empty();) {
        const std::size_t blank = blank_size(line);
        if (!blank && !in_word)
            words.emplace_back();
        if (!blank)
            words.back() += line.front();
        in_word = !blank;
        line.remove_prefix(std::max<std::size_t>(blank, 1));
    }
    return words;
}

std::string quotation_of(std::string_view line)
{
    std::string text(line.substr(0, longest_quotation));
    std::ranges::replace(text, '\t', ' ');
    std::ranges::replace_if(
        text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    return '"' + text + '"';
}

} // namespace

bool read_word_file(const std::string& path, const LineReader& read)
{
    auto text = read_whole_file(path);
    if (!text)
        return false;
    if (text->starts_with("\xff\xfe") || text->starts_with("\xfe\xff"))
        text = narrowed_utf16(*text);

    std::size_t faults = 0;
    WordLine line;
    for (std::string_view rest = *text; !rest.empty();) {
        const std::string_view raw_line = rest.substr(0, rest.find_first_of("\r\n"));
        rest.remove_prefix(raw_line.size());
        rest.remove_prefix(rest.starts_with("\r\n") ? 2 : !rest.empty());
        line = {words_of(raw_line), line.number + 1};
        const char* fault = line.words.empty() ? nullptr : read(line);
        if (fault && ++faults <= most_faults_logged)
            log_line((path + ':' + std::to_string(line.number) + ": " + quotation_of(raw_line)).c_str(), fault);
    }
    if (faults > most_faults_logged)
        log_line(path.c_str(), (std::to_string(faults - most_faults_logged) + " more lines have faults").c_str());
    return true;
}

} // namespace sacache::ibacm
