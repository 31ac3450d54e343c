#pragma once

#include "agent/core/event_loop.hpp"
#include "agent/core/peer.hpp"
#include "agent/groups/journal.hpp"
#include "agent/groups/ledger.hpp"

namespace sacache {

struct Config;

// Watches the hold files of one port, and tells the ledger what they note and whose process has ended.
class Holders {
public:
    // A hold file has been written, or `was_closed`, which it is when its last process ends.
    using Changed = std::function<void(bool was_closed)>;

    // Starts with the holders in the journal and in the directory. All references must outlive it.
    Holders(EventLoop& loop, const FileAccess& file_access, const Config& config, Guid port, Journal& journal,
            Ledger& ledger, bool journal_has_gaps, Changed changed);

    bool is_empty() const { return watched_.empty(); }
    // Some holder could end unannounced: it has no file in the directory, or there is no inotify.
    bool needs_polling() const;

    // Finds the sender of a request, and imports its notes. One that has no file is added without, if `may_add`.
    // Null if the holder is another user's, or that user has too many.
    const HolderState* identify(HolderId id, const Peer& peer, const char* program, bool may_add);
    // True if the holder has changed that group without the agent since it sent that request.
    bool is_superseded(HolderId id, const Gid& mgid, Serial serial) const;

    // Imports all new notes. It reads only the files that have been written since the last call.
    void read_notes();
    void reap_exited();
    // Makes the directory if it is missing, and opens it to the port's users. True if all files are now to be read:
    // because some could not be, or as a safeguard.
    bool maintain();

    // Makes joins on the wire wait until unlock(), and imports all notes. False if some process may hold the group
    // without the ledger knowing, or is about to join; then no leave may be sent.
    bool lock_for_leave(const Gid& mgid);
    void unlock();

private:
    struct Watched {
        HolderState state;
        // The last has the notes. Earlier ones were removed, but a forked child may have only those. There is none
        // if it could not be created, or was removed while no agent had it open.
        std::vector<Fd> files;
        // The last file was in the directory when we last looked.
        bool is_listed = false;
    };

    void open_directory();
    void read_events();
    Watched* watch(HolderId id);
    Watched* add(HolderId id, uid_t user);
    bool import_notes(Watched& holder, bool all);
    void import_new_notes(Watched& holder);
    bool has_ended(const Watched& holder) const;

    EventLoop& loop_;
    const FileAccess& file_access_;
    const Config& config_;
    Guid port_;
    Journal& journal_;
    Ledger& ledger_;
    Changed changed_;
    Fd directory_;
    // Tells which files have been written, closed or removed. Without it, all are read each time.
    Fd inotify_;
    std::optional<Watch> events_;
    std::set<HolderId> to_read_;
    bool must_read_all_ = true;
    Millis read_all_at_ = 0;
    // Some file could not be listed, opened or added since all were last read.
    bool has_missed_file_ = false;
    // Holders with new notes that could not be read.
    std::set<HolderId> unreadable_;
    std::map<HolderId, Watched> watched_;
};

} // namespace sacache
