#include "agent/config/whole_file.hpp"

#include "agent/config/words.hpp"
#include "base/fd.hpp"

#include <fmt/core.h>

namespace sacache {

std::string read_whole_file(const std::string& path, std::size_t largest)
{
    const auto failure = [&](int code, std::string_view cause) {
        return UnreadableFile(code, fmt::format("cannot read {}: {}", printable(path), cause));
    };
    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file)
        throw failure(errno, std::strerror(errno));
    std::string text;
    std::array<char, 16'384> block;
    while (const ssize_t size = read(file.get(), block.data(), block.size())) {
        if (size < 0 && errno != EINTR)
            throw failure(errno, std::strerror(errno));
        text.append(block.data(), std::max<ssize_t>(size, 0));
        if (text.size() > largest)
            throw failure(EFBIG, fmt::format("it is larger than {} MiB, which no such file is", largest >> 20));
    }
    return text;
}

} // namespace sacache
