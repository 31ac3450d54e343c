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

    // Finds the sender of a request, and imports its notes. Null unless the peer owns its file.
    const HolderState* identify(HolderId id, const Peer& peer, const char* program);
    // True if the holder has changed that group without the agent since it sent that request.
    bool is_superseded(HolderId id, const Gid& mgid, Serial serial) const;

    // Imports all new notes. Call it before any leave.
    void read_notes();
    // On the precise clock.
    Millis notes_read_at() const { return read_at_; }
    void reap_exited();
    // Makes the directory if it is missing, and opens it to the port's users.
    void maintain();

private:
    struct Watched {
        HolderState state;
        // The last has the notes. Earlier ones were removed, but a forked child may have only those. There is none
        // if it was removed while no agent had it open.
        std::vector<Fd> files;
    };

    Watched* watch(HolderId id);
    bool import_notes(Watched& holder, bool all);
    void import_new_notes(Watched& holder);
    bool has_ended(const Watched& holder) const;

    const FileAccess& file_access_;
    const Config& config_;
    Guid port_;
    Journal& journal_;
    Ledger& ledger_;
    Fd directory_;
    Millis read_at_ = 0;
    std::map<HolderId, Watched> watched_;
};

} // namespace sacache
