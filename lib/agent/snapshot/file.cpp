#include "agent/snapshot/file.hpp"

#include "agent/config/whole_file.hpp"
#include "agent/config/words.hpp"
#include "agent/core/log.hpp"
#include "base/trust.hpp"

#include <mutex>

namespace sacache {
namespace {

constexpr std::size_t max_snapshot = 1 << 30;

// The ports share the file.
std::mutex snapshot_mutex;

[[noreturn]] void fail_on_snapshot(const char* doing, const std::string& path)
{
    throw std::system_error(errno, std::generic_category(), fmt::format("cannot {} {}", doing, printable(path)));
}

void set_aside(const std::string& path, const char* fault)
{
    std::string aside = path + ".damaged";
    for (unsigned number = 2; faccessat(AT_FDCWD, aside.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0; ++number)
        aside = fmt::format("{}.damaged-{}", path, number);
    if (std::rename(path.c_str(), aside.c_str()) != 0)
        fail_on_snapshot("set aside the unusable", path);
    log("the snapshot {} {}; it is set aside as {}", printable(path), fault, printable(aside));
}

SnapshotSections read_sections(const std::string& path)
{
    struct stat file;
    if (stat(path.c_str(), &file) != 0) {
        if (errno != ENOENT)
            fail_on_snapshot("read", path);
        return {};
    }
    if (!S_ISREG(file.st_mode))
        throw std::runtime_error(printable(path) + " is not a plain file (`snapshot` in the config must name one)");
    if (!is_trusted_file(file))
        throw BadSnapshot("can have been written by somebody other than root and the agent's owner");
    return decode_snapshot(read_whole_file(path, max_snapshot));
}

bool write_durably(int file, std::string_view bytes)
{
    while (!bytes.empty()) {
        const ssize_t written = write(file, bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR)
            return false;
        bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
    return fsync(file) == 0;
}

void replace_file(const std::string& path, std::string_view bytes)
{
    const std::string draft = path + ".new";
    unlink(draft.c_str());
    const Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file)
        fail_on_snapshot("create", draft);
    if (!write_durably(file.get(), bytes) || std::rename(draft.c_str(), path.c_str()) != 0) {
        const int cause = errno;
        unlink(draft.c_str());
        errno = cause;
        fail_on_snapshot("write", path);
    }
    if (const Fd directory{open(path.substr(0, path.rfind('/') + 1).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)})
        fsync(directory.get());
}

} // namespace

std::optional<PortSnapshot> load_snapshot(const std::string& path, Guid port)
try {
    const std::lock_guard lock(snapshot_mutex);
    try {
        if (const SnapshotSections sections = read_sections(path); sections.contains(port))
            return decode_section(port, sections.at(port));
    } catch (const BadSnapshot& fault) {
        set_aside(path, fault.what());
    }
    return {};
} catch (const std::exception& error) {
    log("the snapshot is not loaded: {}", error.what());
    return {};
}

void save_snapshot(const std::string& path, const PortSnapshot& snapshot)
try {
    const std::lock_guard lock(snapshot_mutex);
    SnapshotSections sections;
    try {
        sections = read_sections(path);
    } catch (const BadSnapshot& fault) {
        set_aside(path, fault.what());
    }
    sections[snapshot.port.guid] = encode_section(snapshot);
    replace_file(path, encode_snapshot(sections));
} catch (const std::exception& error) {
    log("the snapshot is not saved: {}", error.what());
}

} // namespace sacache
