#include "ibacm/word_file.hpp"

#include "base/text/text_file.hpp"
#include "ibacm/log.hpp"

namespace sacache::ibacm {

bool read_word_file(const std::string& path, const std::function<const char*(const std::vector<std::string>&)>& read)
try {
    constexpr std::size_t max_size = 64 << 20;
    constexpr std::size_t max_line = 4 << 10;
    constexpr std::size_t max_faults_logged = 10;
    std::size_t faults = 0;
    const auto read_line = [&](std::string_view line, std::size_t number) {
        const auto words = split(with_plain_spaces(line.substr(0, line.find('#'))), " ");
        const char* fault = words.empty() ? nullptr : read(words);
        if (fault && ++faults <= max_faults_logged)
            log_line(fmt::format("{}:{}: {}", path, number, quotation(line)).c_str(), fault);
    };
    for_each_line(read_whole_file(path, max_size, FileCheck::no_wait), path, max_line, read_line);
    if (faults > max_faults_logged)
        log_line(fmt::format("{}: {} more lines have faults", path, faults - max_faults_logged).c_str());
    return true;
} catch (const InputError& error) {
    if (error.code != ENOENT)
        log_line(error.what());
    return error.code == ENOENT;
}

} // namespace sacache::ibacm
