#include "agent/snapshot/file.hpp"

#include "agent/core/log.hpp"
#include "base/atomic_file.hpp"
#include "base/text/text_file.hpp"

#include <mutex>

namespace sacache {
namespace {

constexpr std::size_t max_snapshot = 1 << 30;

// The ports share the file.
std::mutex snapshot_mutex;

void set_aside(const std::string& path, const char* fault)
{
    std::string aside = path + ".damaged";
    for (unsigned number = 2; faccessat(AT_FDCWD, aside.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0; ++number)
        aside = fmt::format("{}.damaged-{}", path, number);
    if (std::rename(path.c_str(), aside.c_str()) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot set aside the unusable " + path);
    log_warning("the snapshot {} {}; it is set aside as {}", printable(path), fault, printable(aside));
}

// Empty if the file is missing, or has been set aside.
SnapshotSections read_sections(const std::string& path)
{
    try {
        return decode_snapshot(read_whole_file(path, max_snapshot, FileCheck::trusted));
    } catch (const BadSnapshot& fault) {
        set_aside(path, fault.what());
    } catch (const InputError& error) {
        if (error.code == EPERM)
            set_aside(path, "can have been written by somebody other than root and the agent's owner");
        else if (error.code == EFBIG)
            set_aside(path, ("is larger than the limit of " + size_text(max_snapshot)).c_str());
        else if (error.code != ENOENT)
            throw;
    }
    return {};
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
    log_warning("the snapshot is not loaded: {}", error.what());
    return {};
}

void save_snapshot(const std::string& path, const PortSnapshot& snapshot)
try {
    const std::lock_guard lock(snapshot_mutex);
    SnapshotSections sections = read_sections(path);
    sections[snapshot.port.guid] = encode_section(snapshot);
    if (!replace_file_durably(path.c_str(), encode_snapshot(sections), S_IRUSR))
        log_warning("the snapshot is not saved: cannot write {}: {}", path, std::strerror(errno));
} catch (const std::exception& error) {
    log_warning("the snapshot is not saved: {}", error.what());
}

} // namespace sacache
