#include "agent/relay/key_file.hpp"

#include "agent/config/words.hpp"
#include "base/fd.hpp"
#include "base/trust.hpp"

#include <fmt/core.h>
#include <sodium.h>

namespace sacache::relay {

Key read_key_file(const std::string& path)
{
    constexpr std::size_t shortest = 24;
    constexpr std::size_t longest = 4'096;
    const auto failure = [&](std::string_view cause) {
        return std::runtime_error(fmt::format("cannot use the key file {}: {}", printable(path), cause));
    };
    if (sodium_init() < 0)
        throw failure("libsodium does not start");

    const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status;
    if (!file || fstat(file.get(), &status) != 0)
        throw failure(std::strerror(errno));
    if (!S_ISREG(status.st_mode))
        throw failure("it is not a regular file");
    if (!is_trusted_file(status) || (status.st_mode & S_IROTH))
        throw failure("other users can read or change it (chown it to the agent's user, and chmod 600 it)");

    std::array<char, longest + 1> buffer;
    const ssize_t size = read(file.get(), buffer.data(), buffer.size());
    if (size < 0)
        throw failure(std::strerror(errno));
    std::string_view text(buffer.data(), size);
    if (text.starts_with("\xef\xbb\xbf"))
        text.remove_prefix(3);
    text = trimmed(text);
    if (text.size() < shortest || static_cast<std::size_t>(size) > longest)
        throw failure(fmt::format("a key has {} to {} bytes (make one with: head -c 32 /dev/urandom | base64)",
                                  shortest, longest));
    return {text.begin(), text.end()};
}

} // namespace sacache::relay
