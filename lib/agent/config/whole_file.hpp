#pragma once

#include <stdexcept>
#include <string>

namespace sacache {

// Its text names the file and the cause.
struct UnreadableFile : std::runtime_error {
    UnreadableFile(int errno_code, const std::string& what) : std::runtime_error(what), code(errno_code) {}
    int code;
};

// `largest` is a whole number of MiB. Throws UnreadableFile, with EFBIG if the file is larger.
std::string read_whole_file(const std::string& path, std::size_t largest);

} // namespace sacache
