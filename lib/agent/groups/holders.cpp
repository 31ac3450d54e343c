#include "agent/groups/holders.hpp"

#include "agent/config/config.hpp"
#include "agent/core/log.hpp"

#include <csignal>

namespace sacache {
namespace {

constexpr std::size_t max_files_of_holder = 4;
// A file is locked a moment after it is made.
constexpr time_t seconds_to_lock = 10;

time_t time_of_boot()
{
    return time(nullptr) - read_clock(CLOCK_BOOTTIME) / 1000;
}

} // namespace

Holders::Holders(const FileAccess& file_access, const Config& config, Guid port, Journal& journal, Ledger& ledger,
                 bool journal_has_gaps)
    : file_access_(file_access), config_(config), port_(port), journal_(journal), ledger_(ledger)
{
    maintain();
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

const HolderState* Holders::identify(HolderId id, const Peer& peer, const char* program)
{
    maintain();
    Watched* holder = id == HolderId{} ? nullptr : watch(id);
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

void Holders::read_notes()
{
    for (HolderListing listing(directory_.get()); const auto id = listing.next();)
        if (Watched* holder = watch(*id))
            import_new_notes(*holder);
    read_at_ = precise_now();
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
        ledger_.reap(id, config_.on_exit == Config::OnExit::leave && !holder.files.empty());
        journal_.record(HolderState{.id = id, .has_ended = true});
        // Last, so that a crash never leaves a holder in the journal without its file.
        unlinkat(directory_.get(), hold_file_name(id).text, 0);
        next = watched_.erase(next);
    }
}

void Holders::maintain()
{
    const FileName name = holds_directory.name(port_);
    struct stat named;
    if (fstatat(file_access_.directory, name.text, &named, AT_SYMLINK_NOFOLLOW) != 0 || !directory_ ||
        FileId{named.st_dev, named.st_ino} != FileId::of(directory_.get())) {
        mkdirat(file_access_.directory, name.text, S_IRWXU);
        directory_ = open_holds_directory(file_access_.directory, port_);
        if (!directory_ || fstat(directory_.get(), &named) != 0)
            return;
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
    if (holder && !holder->files.empty() &&
        FileId::of(holder->files.back().get()) == FileId::of(directory_.get(), hold_file_name(id).text))
        return holder;

    Fd file = open_hold_file(directory_.get(), id, O_RDONLY);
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
        const std::size_t most = std::size_t{config_.max_holds} + config_.max_connections;
        const auto is_same_user = [&](const auto& other) { return other.second.state.user == status.st_uid; };
        if (watched_.size() >= most && static_cast<std::size_t>(std::ranges::count_if(watched_, is_same_user)) >= most)
            return nullptr;
        holder = &watched_[id];
        holder->state = {.id = id, .user = status.st_uid};
    }
    if (holder->files.size() == max_files_of_holder)
        holder->files.pop_back();
    holder->files.push_back(std::move(file));
    return holder;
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
    if (header)
        state.imported = std::max(state.imported, header->stamp);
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
