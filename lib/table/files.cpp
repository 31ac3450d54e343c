#include "table/files.hpp"

#include "base/trust.hpp"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace sacache {

FileName PortFile::name(Guid port) const
{
    FileName file;
    std::snprintf(file.text, sizeof file.text, "%s-%016" PRIx64, prefix, raw(port));
    return file;
}

std::optional<Guid> PortFile::port_of(const char* file) const
{
    const char* dash = std::strchr(file, '-');
    const Guid port{dash ? std::strtoull(dash + 1, nullptr, 16) : 0};
    return std::strcmp(file, name(port).text) == 0 ? std::optional(port) : std::nullopt;
}

FileName replica_name(Guid port, std::uint64_t id)
{
    FileName name;
    std::snprintf(name.text, sizeof name.text, "replica-%016" PRIx64 "-%016" PRIx64, raw(port), id);
    return name;
}

Fd open_trusted(const char* directory, const FileName& name, struct stat& status)
{
    const Fd parent(openat(AT_FDCWD, directory, O_PATH | O_DIRECTORY | O_CLOEXEC));
    // Without O_NONBLOCK, a FIFO under that name would hang us.
    Fd file(parent ? openat(parent.get(), name.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1);
    if (!file || (fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) && is_trusted_file(status)))
        return file;
    errno = EPERM;
    return {};
}

} // namespace sacache
