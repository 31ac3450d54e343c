#pragma once

#include "agent/core/peer.hpp"
#include "agent/groups/journal.hpp"
#include "agent/groups/ledger.hpp"

namespace sacache {

struct Config;

// Watches the hold files of one port, and tells the ledger what they note and whose process has ended.
class Holders {
public:
    // Takes up the holders of the journal and of the directory. All arguments must outlive it.
    Holders(const FileAccess& file_access, const Config& config, Guid port, Journal& journal, Ledger& ledger,
            bool journal_has_gaps);

    bool is_empty() const { return watched_.empty(); }

    // Counts the notes of a holder that has sent a request. Null unless it has a file that is the peer's own.
    const HolderState* meet(HolderId id, const Peer& peer, const char* program);
    // The holder has since dealt with that group behind our back.
    bool has_overruled(HolderId id, const Gid& mgid, Serial serial) const;

    // Counts all new notes. Call it before anything may be left.
    void read_notes();
    // On the precise clock.
    Millis notes_read_at() const { return read_at_; }
    void reap_exited();
    // Makes the directory if it is missing, and opens it to the port's users.
    void maintain();

private:
    struct Watched {
        HolderState facts;
        // The last has the notes. Earlier ones were removed, but a forked child may have only those. There is none
        // if it was removed while no agent had it open.
        std::vector<Fd> files;
    };

    Watched* watch(HolderId id);
    bool adopt_notes(Watched& holder, bool all);
    void adopt_news(Watched& holder);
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
