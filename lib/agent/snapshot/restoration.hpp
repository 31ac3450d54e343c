#pragma once

#include "agent/snapshot/saved_class.hpp"
#include "agent/warm/path_fetch.hpp"

namespace sacache {

// Brings a snapshot back into the store. No sample can show that no LID has moved, so the largest class is fetched
// anew, and is the evidence for the others. What it does not confirm is fetched anew too.
class Restoration {
public:
    // Begins at once. The port must be up.
    Restoration(ServedPort& port, Auditor& auditor, Replicator& replicator, PortSnapshot snapshot);

    bool has_ended() const { return has_ended_; }

private:
    void fetch_anew(const std::function<void()>& then);
    void judge_fabric();
    void next_class();
    bool may_load(const SavedClass& saved) const;
    void check_sample();
    void load_class();
    void end();

    ServedPort& port_;
    Auditor& auditor_;
    Replicator& replicator_;
    Millis begun_at_;
    Store::Epoch epoch_;
    // On the coarse clock, and never later than it was.
    Millis saved_at_ = 0;
    // Why the snapshot is only a list of what to warm. Null while it is believed.
    const char* doubt_ = nullptr;
    // The first is the one in hand.
    std::deque<SavedClass> classes_;
    std::optional<Evidence> evidence_;
    std::shared_ptr<PathFetch> fetch_;
    PacedQueries queries_;
    std::size_t loaded_ = 0;
    std::size_t fetched_ = 0;
    bool has_ended_ = false;
};

} // namespace sacache
