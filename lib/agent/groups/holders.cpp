#include "agent/groups/holders.hpp"

#include "agent/config/config.hpp"
#include "agent/core/log.hpp"

#include <csignal>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>

namespace sacache {
namespace {

constexpr std::size_t max_files_of_holder = 4;
// For each user, besides those that are connected. Each costs the agent a descriptor.
constexpr std::size_t max_unconnected_holders = 4'096;
// A file is locked a moment after it is made.
constexpr time_t seconds_to_lock = 10;
// For a file system whose events are incomplete.
constexpr Millis read_all_interval = 60'000;

time_t time_of_boot()
{
    return time(nullptr) - read_clock(CLOCK_BOOTTIME) / 1000;
}

} // namespace

Holders::Holders(EventLoop& loop, const FileAccess& file_access, const Config& config, Guid port, Journal& journal,
                 Ledger& ledger, bool journal_has_gaps, Changed changed)
    : loop_(loop), file_access_(file_access), config_(config), port_(port), journal_(journal), ledger_(ledger),
      changed_(std::move(changed))
{
    open_directory();
    for (const auto& [key, hold] : journal_.state().holds)
        watched_[hold.holder].state = {.id = hold.holder, .user = hold.user};
    for (const auto& [id, state] : journal_.state().holders)
        watched_[id].state = state;
    for (HolderListing listing(directory_.get()); const auto id = listing.next();)
        watch(*id);

    bool misses_holds = false;
    for (auto& [id, holder] : watched_)
        if (holder.files.empty() || !import_notes(holder, true))
            misses_holds = misses_holds || (journal_has_gaps && !has_ended(holder));
    if (misses_holds && !ledger_.is_empty()) {
        log("cannot tell which groups a running process holds, since the journal and its hold file are damaged; "
            "marking all groups as shared");
        ledger_.share_all();
    }
    reap_exited();
}

bool Holders::needs_polling() const
{
    return std::ranges::any_of(watched_, [&](const auto& entry) {
        return !inotify_ || !entry.second.is_listed || entry.second.files.size() != 1;
    });
}

const HolderState* Holders::identify(HolderId id, const Peer& peer, const char* program, bool may_add)
{
    if (id == HolderId{})
        return nullptr;
    open_directory();
    Watched* holder = watch(id);
    if (!holder && may_add)
        holder = add(id, peer.user);
    if (!holder || (holder->state.user != peer.user && !peer.is_privileged()))
        return nullptr;
    import_new_notes(*holder);
    if (peer.pid != 0)
        holder->state.pid = peer.pid;
    copy_text(holder->state.program, program);
    journal_.record(holder->state);
    return &holder->state;
}

bool Holders::is_superseded(HolderId id, const Gid& mgid, Serial serial) const
{
    const Watched& holder = watched_.at(id);
    bool superseded = false;
    if (holder.state.imported > serial && !holder.files.empty())
        read_hold_notes(holder.files.back().get(), [&](const HoldNote& note) {
            superseded = superseded || (note.record.mgid() == mgid && note.stamp > serial);
        });
    return superseded;
}

void Holders::read_events()
{
    std::uint32_t seen = 0;
    alignas(inotify_event) char events[4096];
    for (ssize_t size = 0; inotify_ && (size = read(inotify_.get(), events, sizeof events)) > 0;)
        for (const char* next = events; next < events + size;) {
            const auto* event = reinterpret_cast<const inotify_event*>(next);
            seen |= event->mask;
            if (const auto id = event->len > 0 ? holder_named(event->name) : std::nullopt)
                to_read_.insert(*id);
            next += sizeof *event + event->len;
        }
    must_read_all_ = must_read_all_ || (seen & IN_Q_OVERFLOW);
    if (seen)
        changed_((seen & (IN_CLOSE_WRITE | IN_Q_OVERFLOW)) != 0);
}

void Holders::read_notes()
{
    read_events();
    if (directory_ && (std::exchange(must_read_all_, false) || !inotify_)) {
        read_all_at_ = loop_.now();
        HolderListing listing(directory_.get());
        has_missed_file_ = !listing;
        while (const auto id = listing.next())
            to_read_.insert(*id);
    }
    for (const HolderId id : std::exchange(to_read_, {}))
        if (Watched* holder = watch(id))
            import_new_notes(*holder);
}

void Holders::reap_exited()
{
    for (auto next = watched_.begin(); next != watched_.end();) {
        Watched& holder = next->second;
        if (!has_ended(holder)) {
            ++next;
            continue;
        }
        const HolderId id = next->first;
        if (!holder.files.empty())
            import_notes(holder, false);
        // Without a file we cannot tell whether children of it are still running.
        const bool leaves = config_.on_exit == Config::OnExit::leave;
        ledger_.reap(id, holder.files.empty() ? GroupSharing::known
                         : leaves             ? GroupSharing::none
                                              : GroupSharing::possible);
        unreadable_.erase(id);
        journal_.record(HolderState{.id = id, .has_ended = true});
        // Last, so that a crash never leaves a holder in the journal without its file.
        unlinkat(directory_.get(), hold_file_name(id).text, 0);
        next = watched_.erase(next);
    }
}

bool Holders::maintain()
{
    open_directory();
    must_read_all_ = must_read_all_ || !inotify_ || has_missed_file_ || !unreadable_.empty() ||
                     loop_.now() - read_all_at_ >= read_all_interval;
    return must_read_all_;
}

bool Holders::lock_for_leave(const Gid& mgid)
{
    open_directory();
    // A process that may not open the holds' directory waits on the run directory.
    const bool is_locked = flock(file_access_.directory, LOCK_EX | LOCK_NB) == 0 &&
                           (!directory_ || flock(directory_.get(), LOCK_EX | LOCK_NB) == 0);
    read_notes();
    // Once the run directory has been removed, processes note their joins in a new one.
    struct stat run_directory;
    return is_locked && !has_missed_file_ && unreadable_.empty() &&
           fstat(file_access_.directory, &run_directory) == 0 && run_directory.st_nlink > 0 &&
           !is_group_pinned(file_access_.directory, port_, mgid);
}

void Holders::unlock()
{
    flock(file_access_.directory, LOCK_UN);
    flock(directory_.get(), LOCK_UN);
}

void Holders::open_directory()
{
    const FileName name = holds_directory.name(port_);
    struct stat named;
    if (fstatat(file_access_.directory, name.text, &named, AT_SYMLINK_NOFOLLOW) != 0 || !directory_ ||
        FileId{named.st_dev, named.st_ino} != FileId::of(directory_.get())) {
        mkdirat(file_access_.directory, name.text, S_IRWXU);
        directory_ = open_holds_directory(file_access_.directory, port_);
        has_missed_file_ = !directory_ && errno != ENOENT;
        must_read_all_ = true;
        for (auto& [id, holder] : watched_)
            holder.is_listed = false;
        if (!directory_ || fstat(directory_.get(), &named) != 0)
            return;
        events_.reset();
        inotify_.reset(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
        const std::string path = fmt::format("/proc/self/fd/{}", directory_.get());
        if (inotify_add_watch(inotify_.get(), path.c_str(),
                              IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_DELETE | IN_MOVE) < 0)
            inotify_.reset();
        else
            events_.emplace(loop_, inotify_.get(), EPOLLIN, [this](std::uint32_t) { read_events(); });
    }
    const bool given = named.st_gid == file_access_.group || fchown(directory_.get(), -1, file_access_.group) == 0;
    const mode_t mode = S_ISVTX | S_IRWXU | (given && (file_access_.mode & S_IRGRP) ? S_IRWXG : 0) |
                        (file_access_.mode & S_IROTH ? S_IRWXO : 0);
    if ((named.st_mode & ALLPERMS) != mode)
        fchmod(directory_.get(), mode);
}

// Null if there is no such holder, or its user has too many.
Holders::Watched* Holders::watch(HolderId id)
{
    const auto found = watched_.find(id);
    Watched* holder = found == watched_.end() ? nullptr : &found->second;
    if (holder && !holder->files.empty()) {
        holder->is_listed =
            FileId::of(holder->files.back().get()) == FileId::of(directory_.get(), hold_file_name(id).text);
        if (holder->is_listed)
            return holder;
    }

    Fd file = open_hold_file(directory_.get(), id, O_RDONLY);
    has_missed_file_ = has_missed_file_ || (!file && (errno == EMFILE || errno == ENFILE || errno == ENOMEM));
    struct stat status;
    if (!file || fstat(file.get(), &status) != 0 || (holder && holder->state.user != status.st_uid))
        return holder;
    if (!holder) {
        if (!is_holder_alive(file.get())) {
            if (status.st_size == 0 && std::abs(time(nullptr) - status.st_mtime) < seconds_to_lock)
                return nullptr;
            if (status.st_mtime < time_of_boot()) {
                unlinkat(directory_.get(), hold_file_name(id).text, 0);
                return nullptr;
            }
        }
        if (!(holder = add(id, status.st_uid))) {
            has_missed_file_ = has_missed_file_ || is_holder_alive(file.get());
            return nullptr;
        }
    }
    if (holder->files.size() == max_files_of_holder)
        holder->files.pop_back();
    holder->files.push_back(std::move(file));
    holder->is_listed = true;
    return holder;
}

// Null if that user has too many.
Holders::Watched* Holders::add(HolderId id, uid_t user)
{
    const std::size_t limit =
        config_.max_connections + std::min<std::size_t>(config_.max_holds, max_unconnected_holders);
    const auto is_same_user = [&](const auto& other) { return other.second.state.user == user; };
    if (watched_.size() >= limit && static_cast<std::size_t>(std::ranges::count_if(watched_, is_same_user)) >= limit)
        return nullptr;
    return &(watched_[id] = {{.id = id, .user = user}});
}

// False if the file could not be read whole.
bool Holders::import_notes(Watched& holder, bool all)
{
    HolderState& state = holder.state;
    const int file = holder.files.back().get();
    const auto header = read_hold_header(file);
    const bool is_whole = read_hold_notes(file, [&](const HoldNote& note) {
        if (const bool is_unread = note.stamp > state.imported; is_unread || all)
            ledger_.import_note(state.id, state.user, note, is_unread);
    });
    if (header && state.pid == 0) {
        state.pid = header->pid;
        copy_text(state.program, std::string(header->program, sizeof header->program).c_str());
    }
    // The note that is torn or damaged may be a new one. It is read again when the file is next written.
    if (header && header->stamp > state.imported && !is_whole) {
        unreadable_.insert(state.id);
    } else if (header) {
        unreadable_.erase(state.id);
        state.imported = std::max(state.imported, header->stamp);
    }
    journal_.record(state);
    return header && is_whole;
}

void Holders::import_new_notes(Watched& holder)
{
    const auto header = holder.files.empty() ? std::nullopt : read_hold_header(holder.files.back().get());
    if (header && header->stamp > holder.state.imported)
        import_notes(holder, false);
}

bool Holders::has_ended(const Watched& holder) const
{
    // A pid may have been reused, so it only decides when to stop counting: reap_exited() then sends no leave.
    if (holder.files.empty())
        return holder.state.pid <= 0 || (kill(holder.state.pid, 0) != 0 && errno == ESRCH);
    return std::ranges::none_of(holder.files, [](const Fd& file) { return is_holder_alive(file.get()); });
}

} // namespace sacache
