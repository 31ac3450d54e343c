#include "table/files.hpp"

#include "base/fd.hpp"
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

Mapping map_trusted(const char* directory, const FileName& name)
{
    const Fd parent(openat(AT_FDCWD, directory, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!parent)
        return {};
    // Without O_NONBLOCK, a FIFO under that name would hang us.
    const Fd fd(openat(parent.get(), name.text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    struct stat file;
    if (!fd || fstat(fd.get(), &file) != 0)
        return {};
    if (!S_ISREG(file.st_mode) || !is_trusted_file(file)) {
        errno = EPERM;
        return {};
    }
    return {fd.get(), static_cast<std::size_t>(file.st_size), PROT_READ};
}

} // namespace sacache
