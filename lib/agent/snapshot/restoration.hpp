#pragma once

#include "agent/qos/sharing.hpp"
#include "agent/snapshot/saved_class.hpp"
#include "agent/warm/path_fetch.hpp"

namespace sacache {

// Brings a snapshot back into the store. No sample can show that no LID has moved, so the largest class is fetched
// anew, and the others are checked against it. What it does not confirm is fetched anew too.
class Restoration {
public:
    // Begins at once. The port must be up.
    Restoration(ServedPort& port, Replicator& replicator, SaTrust& trust, Sharing& sharing, PortSnapshot snapshot);

    // Interrupted: the SA did not answer or the port went down, so the snapshot has not been used up.
    enum class State { running, complete, interrupted };
    State state() const { return state_; }

private:
    void refetch(const std::function<void()>& then);
    void compare_with_sa();
    void next_class();
    bool may_load(const SavedClass& saved) const;
    void check_sample();
    void load_class();
    void end();

    ServedPort& port_;
    Replicator& replicator_;
    SaTrust& trust_;
    Sharing& sharing_;
    Millis begun_at_;
    Store::Epoch epoch_;
    // On the coarse clock, and never later than the true time.
    Millis saved_at_ = 0;
    // Why the snapshot is only a list of what to warm. Null while its paths may be loaded.
    const char* rejection_ = nullptr;
    // The first is being restored.
    std::deque<SavedClass> classes_;
    std::optional<CurrentPaths> current_;
    std::shared_ptr<PathFetch> fetch_;
    PacedQueries queries_;
    std::size_t loaded_ = 0;
    std::size_t fetched_ = 0;
    State state_ = State::running;
};

} // namespace sacache
