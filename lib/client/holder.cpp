#include "client/holder.hpp"

#include "base/random.hpp"
#include "base/trace.hpp"

#include <cstdlib>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>

namespace sacache {
namespace {

// Beyond this many, an entry that says only "left" is reused before an agent has read it.
constexpr std::size_t max_unread_entries = 1'024;

bool is_on_overlayfs(int file)
{
    struct statfs system;
    return fstatfs(file, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

// The mapping keeps the open file, and with it the lock, when the descriptor is closed. On overlayfs, as in a
// container, it keeps only the file underneath, so there a descriptor has to stay open.
bool lock_for_life(int file, HoldLock lock)
{
    if (is_on_overlayfs(file))
        return take_hold_lock(file, lock) && fcntl(file, F_DUPFD_CLOEXEC, 3) >= 0;
    void* page = take_hold_lock(file, lock) ? mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (page != MAP_FAILED && lock == HoldLock::writer)
        madvise(page, 1, MADV_DONTFORK);
    return page != MAP_FAILED;
}

template <class Content>
bool write_checksummed(int file, const Content& content, off_t offset)
{
    const Checksummed<Content> checksummed{content};
    return pwrite(file, &checksummed, sizeof checksummed, offset) == sizeof checksummed;
}

// Writing past the limit would raise SIGXFSZ.
bool may_write_up_to(off_t size)
{
    rlimit limit{};
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= static_cast<rlim_t>(size);
}

} // namespace

Holder::Holder(const RunDirectory& directory, Guid port)
    : run_directory_(directory), port_(port), id_(HolderId{random_word() | 1})
{
}

bool Holder::take_over()
{
    const Fd directory = open_directory();
    const Fd file = directory ? open_hold_file(directory.get(), id_, O_RDONLY) : Fd();
    if (!file || FileId::of(file.get()) != file_ || !become_writer(directory.get()))
        return false;
    // The last writer may have gone on after the fork.
    read_hold_notes(file.get(), [this](const HoldNote& note) {
        Entry* entry = find(note.record.mgid());
        if (entry || (entry = append()))
            entry->note = note;
        stamp_ = std::max(stamp_, note.stamp);
    });
    serial_ = std::max(serial_, stamp_);
    writer_ = getpid();
    file_is_current_ = false;
    return true;
}

Holder::Entry* Holder::find(const Gid& mgid)
{
    const auto found = std::ranges::find(entries(), mgid, [](const Entry& entry) { return entry.note.record.mgid(); });
    return found == entries().end() ? nullptr : &*found;
}

Holder::Entry* Holder::find_or_add(const Gid& mgid)
{
    if (Entry* entry = find(mgid))
        return entry;
    const auto unused = std::ranges::find_if(entries(), [this](const Entry& entry) {
        const HoldNote& note = entry.note;
        return !note.claimed() &&
               (is_acknowledged(note) || (count_ >= max_unread_entries && !(note.owed | note.unsure)));
    });
    Entry* entry = unused == entries().end() ? append() : &*unused;
    if (entry)
        *entry = {{Member().with_mgid(mgid)}};
    return entry;
}

Holder::Entry* Holder::append()
{
    if (count_ == capacity_) {
        const std::size_t wanted = std::max<std::size_t>(2 * capacity_, 8);
        void* larger = wanted <= max_hold_notes ? std::realloc(entries_, wanted * sizeof(Entry)) : nullptr;
        if (!larger)
            return nullptr;
        entries_ = static_cast<Entry*>(larger);
        capacity_ = wanted;
    }
    return &(entries_[count_++] = {});
}

void Holder::publish(const Entry& entry)
{
    const bool is_written = write(&entry - entries_);
    if (pins_.still_ours()) {
        pin(entry);
    } else if (!is_written) {
        // The file may have lost its other notes too.
        pins_.reset(run_directory_.open());
        for (const Entry& each : entries())
            pin(each);
    }
}

void Holder::pin(const Entry& entry) const
{
    set_group_pin(pins_.get(), port_, entry.note.record.mgid(), static_cast<bool>(entry.note.claimed()));
}

void Holder::stamp_and_publish(Entry& entry)
{
    stamp_ = entry.note.stamp = next_serial();
    publish(entry);
}

Fd Holder::open_directory() const
{
    const Fd parent = run_directory_.create();
    if (!parent)
        return {};
    Fd directory = open_holds_directory(parent.get(), port_);
    if (directory || errno != ENOENT)
        return directory;
    // An agent will open it to the port's other users.
    mkdirat(parent.get(), holds_directory.name(port_).text, S_IRWXU);
    return open_holds_directory(parent.get(), port_);
}

Fd Holder::open_file()
{
    const Fd directory = open_directory();
    if (!directory)
        return {};
    Fd file = open_hold_file(directory.get(), id_, O_RDWR);
    if (!file)
        return errno == ENOENT ? create_file(directory.get()) : Fd();
    return FileId::of(file.get()) == file_ ? std::move(file) : Fd();
}

Fd Holder::create_file(int directory)
{
    const FileName name = hold_file_name(id_);
    Fd file(openat(directory, name.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!file)
        return {};
    // Others read it only once we have the locks, which a reader's lock could keep from us.
    if (!lock_for_life(file.get(), HoldLock::family) || !become_writer(directory) || fchmod(file.get(), 0644) != 0) {
        unlinkat(directory, name.text, 0);
        return {};
    }
    file_ = FileId::of(file.get());
    file_is_current_ = false;
    return file;
}

bool Holder::become_writer(int directory)
{
    const Fd file = open_hold_file(directory, id_, O_RDWR);
    return file && lock_for_life(file.get(), HoldLock::writer);
}

bool Holder::write(std::size_t index)
{
    const Fd file = open_file();
    if (!file) {
        trace("cannot keep a hold file in %s (%s)", run_directory_.path(), std::strerror(errno));
        return file_is_current_ = false;
    }
    const bool writes_all = !file_is_current_ || !read_hold_header(file.get());
    bool written = may_write_up_to(offset_of_note(count_));
    for (std::size_t at = writes_all ? 0 : index; written && at < (writes_all ? count_ : index + 1); ++at)
        written = write_checksummed(file.get(), entries_[at].note, offset_of_note(at));

    // The header goes last, so whoever sees its stamp finds the note.
    if (written && (std::exchange(written_stamp_, stamp_) != stamp_ || writes_all)) {
        HoldHeader header{stamp_, writer_};
        copy_text(header.program, program_invocation_short_name);
        written = write_checksummed(file.get(), header, 0);
    }
    // Readers take an empty file to mean that anything may be held. An outdated note would mislead them.
    if (!written && ftruncate(file.get(), 0) == 0)
        trace("no room for the hold file in %s", run_directory_.path());
    return file_is_current_ = written;
}

} // namespace sacache
