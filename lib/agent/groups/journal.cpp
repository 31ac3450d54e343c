#include "agent/groups/journal.hpp"

#include "agent/core/log.hpp"
#include "base/text/text_file.hpp"
#include "table/files.hpp"

namespace sacache {
namespace {

constexpr std::size_t spare_journal_entries = 512;
constexpr std::size_t max_journal = 1 << 30;

BootId this_boot()
{
    static const BootId boot = [] {
        std::array<char, 36> text{};
        const Fd file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
        return read(file.get(), text.data(), text.size()) > 0 ? BootId{hash_bytes(bytes_of(text), 0)} : BootId{};
    }();
    return boot;
}

bool append(AtomicFile& file, Bytes bytes)
{
    return file.write(bytes.data(), bytes.size());
}

} // namespace

JournalContents read_journal(int run_directory, Guid port)
try {
    const std::string bytes =
        read_whole_file(journal_file.name(port).text, max_journal, FileCheck::trusted, run_directory);
    return parse_journal({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()}, this_boot());
} catch (const InputError& error) {
    return {{}, error.code == ENOENT ? "" : error.what(), true};
}

Journal::Journal(const FileAccess& file_access, Guid port, McastState state)
    : file_access_(file_access), name_(journal_file.name(port).text), state_(std::move(state))
{
    rewrite();
}

void Journal::record(const StateChange& change)
{
    if (!state_.apply(change) || !file_)
        return;
    if (++entries_ > 2 * state_.size() + spare_journal_entries || file_status() != file_status_)
        return rewrite();
    if (!append(*file_, encode_journal_entry(change, this_boot())))
        return fail(errno);
    file_status_ = file_status();
}

void Journal::maintain()
{
    if (!file_ || file_status() != file_status_ || file_access_ != written_for_)
        rewrite();
}

Journal::FileStatus Journal::file_status() const
{
    struct stat file;
    if (fstatat(file_access_.directory, name_.c_str(), &file, AT_SYMLINK_NOFOLLOW) != 0)
        return {};
    return {{file.st_dev, file.st_ino}, file.st_size, file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec};
}

// The old file stays until the new one is whole.
void Journal::rewrite()
{
    if (!file_.emplace().create(file_access_, name_.c_str()) || !append(*file_, encode_journal(state_, this_boot())) ||
        !file_->commit())
        return fail(errno);
    entries_ = state_.size();
    file_status_ = file_status();
    written_for_ = file_access_;
    has_logged_ = false;
}

// With no journal the next agent sends no leave of its own, whereas an outdated one could mislead it.
void Journal::fail(int cause)
{
    file_.reset();
    unlinkat(file_access_.directory, name_.c_str(), 0);
    if (!std::exchange(has_logged_, true))
        log_warning("cannot write {}: {}; groups are still counted, and it will be tried again", name_,
                    std::strerror(cause));
}

} // namespace sacache
