#include "base/text/text_file.hpp"

#include "base/fd.hpp"
#include "base/trust.hpp"

#include <array>
#include <cstring>
#include <iconv.h>

namespace sacache {
namespace {

std::string_view without_byte_order_mark(std::string_view text)
{
    return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

std::string utf8_from_utf16(std::string utf16)
{
    std::string utf8(2 * utf16.size(), '\0');
    std::array next{utf16.data(), utf8.data()};
    std::array left{utf16.size(), utf8.size()};
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (reinterpret_cast<std::intptr_t>(converter) != -1) {
        iconv(converter, &next[0], &left[0], &next[1], &left[1]);
        iconv_close(converter);
    }
    if (left[0] != 0)
        throw InputError("the file is in UTF-16, and cannot be decoded (save it as UTF-8)");
    return utf8.substr(0, utf8.size() - left[1]);
}

} // namespace

std::string read_whole_file(const std::string& path, std::size_t max_size, FileCheck check, int directory)
{
    const auto refuse_if = [&](bool failed, int code, std::string_view cause = {}) {
        if (failed)
            throw InputError(
                fmt::format("cannot read {}: {}", printable(path), cause.empty() ? std::strerror(code) : cause), code);
    };
    const int flags = (check == FileCheck::none ? 0 : O_NONBLOCK) | (directory == AT_FDCWD ? 0 : O_NOFOLLOW);
    const Fd file(openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | flags));
    struct stat status = {};
    if (!file || fstat(file.get(), &status) != 0)
        refuse_if(true, errno);
    refuse_if(check >= FileCheck::trusted ? !S_ISREG(status.st_mode)
                                          : check == FileCheck::no_wait && S_ISFIFO(status.st_mode),
              EINVAL, "it is not a regular file");
    refuse_if(check >= FileCheck::trusted && !is_trusted_file(status), EPERM,
              "other users can change it (chown it to the agent's user, and chmod 600 it)");
    refuse_if(check == FileCheck::secret && (status.st_mode & S_IROTH), EPERM,
              "other users can read it (chmod 600 it)");

    const std::string too_large = "it is larger than the limit of " + size_text(max_size);
    std::string contents;
    std::array<char, 16'384> block;
    while (const ssize_t size = read(file.get(), block.data(), block.size())) {
        refuse_if(size < 0 && errno != EINTR, errno);
        contents.append(block.data(), std::max<ssize_t>(size, 0));
        refuse_if(std::max<std::size_t>(contents.size(), status.st_size) > max_size, EFBIG, too_large);
    }
    return contents;
}

std::string read_secret(const std::string& path)
{
    return std::string(trimmed(without_byte_order_mark(read_whole_file(path, 4'096, FileCheck::secret))));
}

void for_each_line(std::string_view contents, const std::string& file_name, std::size_t max_line,
                   const LineReader& read)
{
    std::size_t number = 1;
    try {
        const bool is_utf16 = contents.starts_with("\xff\xfe") || contents.starts_with("\xfe\xff");
        const std::string decoded = is_utf16 ? utf8_from_utf16(std::string(contents)) : "";
        for (auto rest = without_byte_order_mark(is_utf16 ? decoded : contents); !rest.empty(); ++number) {
            const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
            if (end > max_line)
                throw InputError("the line is longer than the limit of " + size_text(max_line), E2BIG);
            read(rest.substr(0, end), number);
            rest.remove_prefix(std::min(end + (rest.substr(end, 2) == "\r\n" ? 2 : 1), rest.size()));
        }
    } catch (const InputError& error) {
        throw InputError(fmt::format("{}:{}: {}", printable(file_name), number, error.what()), error.code);
    }
}

std::string with_plain_spaces(std::string_view line)
{
    // Tab, DOS's end of file, no-break space, byte-order mark, zero-width space.
    static constexpr std::array<std::string_view, 5> blanks{"\t", "\x1a", "\xc2\xa0", "\xef\xbb\xbf", "\xe2\x80\x8b"};
    std::string plain;
    while (!line.empty()) {
        const auto* blank = std::ranges::find_if(blanks, [&](std::string_view each) { return line.starts_with(each); });
        plain += blank == blanks.end() ? line.front() : ' ';
        line.remove_prefix(blank == blanks.end() ? 1 : blank->size());
    }
    return plain;
}

} // namespace sacache
