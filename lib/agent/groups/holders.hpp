#pragma once

#include "agent/core/peer.hpp"
#include "agent/groups/journal.hpp"
#include "agent/groups/ledger.hpp"

namespace sacache {

struct Config;

// Watches the hold files of one port, and tells the ledger what they note and whose process has ended.
class Holders {
public:
    // Starts with the holders in the journal and in the directory. All arguments must outlive it.
    Holders(const FileAccess& file_access, const Config& config, Guid port, Journal& journal, Ledger& ledger,
            bool journal_has_gaps);

    bool is_empty() const { return watched_.empty(); }

    // Finds the sender of a request, and imports its notes. One that has no file is added without, if `may_add`.
    // Null if the holder is another user's, or that user has too many.
    const HolderState* identify(HolderId id, const Peer& peer, const char* program, bool may_add);
    // True if the holder has changed that group without the agent since it sent that request.
    bool is_superseded(HolderId id, const Gid& mgid, Serial serial) const;

    // Imports all new notes. It reads only the files that have been written since the last call.
    void read_notes();
    void reap_exited();
    // Makes the directory if it is missing, opens it to the port's users, and tries again what could not be read.
    void maintain();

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
    };

    void open_directory();
    Watched* watch(HolderId id);
    Watched* add(HolderId id, uid_t user);
    bool import_notes(Watched& holder, bool all);
    void import_new_notes(Watched& holder);
    bool has_ended(const Watched& holder) const;

    const FileAccess& file_access_;
    const Config& config_;
    Guid port_;
    Journal& journal_;
    Ledger& ledger_;
    Fd directory_;
    // Tells which files have been written. Without it, all are read each time.
    Fd inotify_;
    bool must_read_all_ = true;
    // Some file could not be listed, opened or added since all were last read.
    bool has_missed_file_ = false;
    // Holders with new notes that could not be read.
    std::set<HolderId> unreadable_;
    std::map<HolderId, Watched> watched_;
};

} // namespace sacache
