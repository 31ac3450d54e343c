// Reads files as people save them. docs/configuration.md lists the limits of each kind of file.
#pragma once

#include "base/text/text.hpp"

#include <fcntl.h>
#include <functional>

namespace sacache {

// Each demands more than the one before it.
enum class FileCheck {
    // It may be a pipe, whose writer is waited for.
    none,
    // Reading it cannot block.
    no_wait,
    // A regular file that only root and this user can have written.
    trusted,
    // Nobody but its owner and its group can read it.
    secret,
};

// Throws InputError: EFBIG past `max_size`, EINVAL for the wrong kind of file, EPERM for the wrong owner or mode.
// With a `directory`, the name must not be a symbolic link.
std::string read_whole_file(const std::string& path, std::size_t max_size, FileCheck check, int directory = AT_FDCWD);

// A key file's bytes, without a byte-order mark or white space at either end. Throws InputError.
std::string read_secret(const std::string& path);

// Takes UTF-8, or UTF-16 with a byte-order mark, and any line ends. Lines count from 1. A line of more than `max_line`
// bytes is refused. Every InputError, those of `read` too, starts with "FILE:LINE: ".
using LineReader = std::function<void(std::string_view line, std::size_t number)>;
void for_each_line(std::string_view contents, const std::string& file_name, std::size_t max_line,
                   const LineReader& read);

// With a plain space for each tab, no-break space and other invisible character that editors leave.
std::string with_plain_spaces(std::string_view line);

} // namespace sacache
