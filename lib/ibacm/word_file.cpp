#include "ibacm/word_file.hpp"

#include "base/fd.hpp"
#include "base/saved_text.hpp"
#include "ibacm/log.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace sacache::ibacm {
namespace {

constexpr std::size_t max_word_file = 64 << 20;
constexpr std::size_t max_faults_logged = 10;
constexpr std::size_t max_quotation = 120;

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
        if (text.size() > max_word_file) {
            errno = EFBIG;
            return {};
        }
    }
    return text;
}

std::vector<std::string> words_of(std::string_view line)
{
    std::vector<std::string> words;
    line = line.substr(0, line.find('#'));
    for (std::size_t start = 0; (start = line.find_first_not_of(' ', start)) != std::string_view::npos;)
        start += words.emplace_back(line.substr(start, line.find(' ', start) - start)).size();
    return words;
}

std::string quotation_of(std::string_view line)
{
    std::string text(line.substr(0, max_quotation));
    std::ranges::replace_if(
        text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    return '"' + text + '"';
}

} // namespace

bool read_word_file(const std::string& path, const LineReader& read)
{
    const auto contents = read_whole_file(path);
    if (!contents)
        return false;
    const std::string text = normalized_text(*contents);

    std::size_t faults = 0;
    WordLine line;
    for (std::string_view rest = text; !rest.empty();) {
        const std::string_view raw_line = rest.substr(0, rest.find('\n'));
        rest.remove_prefix(std::min(raw_line.size() + 1, rest.size()));
        line = {words_of(raw_line), line.number + 1};
        const char* fault = line.words.empty() ? nullptr : read(line);
        if (fault && ++faults <= max_faults_logged)
            log_line((path + ':' + std::to_string(line.number) + ": " + quotation_of(raw_line)).c_str(), fault);
    }
    if (faults > max_faults_logged)
        log_line(path.c_str(), (std::to_string(faults - max_faults_logged) + " more lines have faults").c_str());
    return true;
}

} // namespace sacache::ibacm
