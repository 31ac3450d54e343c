#include "agent/groups/journal.hpp"

#include "agent/core/log.hpp"
#include "base/trust.hpp"

namespace sacache {
namespace {

constexpr std::size_t spare_journal_entries = 512;
constexpr off_t max_journal = 1 << 30;

BootId this_boot()
{
    static const BootId boot = [] {
        std::array<char, 36> text{};
        const Fd file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
        return file && pread(file.get(), text.data(), text.size(), 0) > 0 ? BootId{hash_bytes(bytes_of(text), 0)}
                                                                          : BootId{};
    }();
    return boot;
}

bool write_whole(int file, Bytes bytes, off_t offset)
{
    // A short write leaves errno alone.
    errno = ENOSPC;
    return pwrite(file, bytes.data(), bytes.size(), offset) == std::ssize(bytes);
}

} // namespace

JournalContents read_journal(int run_directory, Guid port)
{
    const Fd fd(openat(run_directory, journal_file.name(port).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (!fd)
        return {{}, errno == ENOENT ? "" : std::strerror(errno), true};
    struct stat file;
    if (fstat(fd.get(), &file) != 0 || !S_ISREG(file.st_mode) || !is_trusted_file(file))
        return {{}, "it is not a plain file that only its agent can have written", true};
    std::vector<std::uint8_t> bytes(std::min(file.st_size, max_journal));
    bytes.resize(std::max<ssize_t>(pread(fd.get(), bytes.data(), bytes.size(), 0), 0));
    return parse_journal(bytes, this_boot());
}

Journal::Journal(const FileAccess& file_access, Guid port, McastState facts)
    : file_access_(file_access), name_(journal_file.name(port).text), facts_(std::move(facts))
{
    rewrite();
}

void Journal::record(const StateChange& fact)
{
    if (!facts_.apply(fact) || !file_)
        return;
    if (++entries_ > 2 * facts_.size() + spare_journal_entries || mark() != mark_)
        return rewrite();
    if (!write_whole(file_.get(), encode_journal_entry(fact, this_boot()), mark_.size))
        return give_up(errno);
    mark_ = mark();
}

void Journal::maintain()
{
    if (!file_ || mark() != mark_ || file_access_ != written_for_)
        rewrite();
}

Journal::Mark Journal::mark() const
{
    struct stat file;
    if (fstatat(file_access_.directory, name_.c_str(), &file, AT_SYMLINK_NOFOLLOW) != 0)
        return {};
    return {{file.st_dev, file.st_ino}, file.st_size, file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec};
}

// The old file stays until the new one is whole.
void Journal::rewrite()
{
    const std::string draft = name_ + ".new";
    unlinkat(file_access_.directory, draft.c_str(), 0);
    file_.reset(openat(file_access_.directory, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    const bool given = file_ && fchown(file_.get(), -1, file_access_.group) == 0;
    if (!file_ || fchmod(file_.get(), S_IWUSR | (given ? file_access_.mode : file_access_.mode & ~S_IRWXG)) != 0 ||
        !write_whole(file_.get(), encode_journal(facts_, this_boot()), 0) ||
        renameat(file_access_.directory, draft.c_str(), file_access_.directory, name_.c_str()) != 0) {
        const int cause = errno;
        unlinkat(file_access_.directory, draft.c_str(), 0);
        return give_up(cause);
    }
    entries_ = facts_.size();
    mark_ = mark();
    written_for_ = file_access_;
    has_complained_ = false;
}

// With no journal the next agent leaves nothing, whereas an old one could mislead it.
void Journal::give_up(int cause)
{
    file_.reset();
    unlinkat(file_access_.directory, name_.c_str(), 0);
    if (!std::exchange(has_complained_, true))
        log("cannot write {}: {}; groups are still counted, and it will be tried again", name_, std::strerror(cause));
}

} // namespace sacache
