#pragma once

#include "agent/snapshot/restoration.hpp"

#include <future>

namespace sacache {

// Restores the port's paths from Config::snapshot at the start, and saves them from time to time and at exit.
class Snapshots final : public Service {
public:
    Snapshots(ServedPort& port, Replicator& replicator, SaTrust& trust, Sharing& sharing);

    void port_was_reset() override { schedule_restore(0); }
    void tick() override;
    void stopping() override;
    bool has_duties() const override { return restoration_.has_value(); }
    bool wants_notices(Topic topic) const override { return topic == Topic::ports && restoration_; }

private:
    void schedule_restore(Millis delay);
    void restore();
    void collect_restoration();
    void save();

    ServedPort& port_;
    Replicator& replicator_;
    SaTrust& trust_;
    Sharing& sharing_;
    // Until it has been restored. Meanwhile the file knows more than the store does, and is not replaced.
    std::optional<PortSnapshot> loaded_;
    Timer start_timer_;
    bool awaits_sharing_ = false;
    std::optional<Restoration> restoration_;

    // As of the last save.
    Millis saved_at_;
    Store::Epoch saved_in_;
    std::uint64_t mads_sent_ = 0;
    // On a thread of its own, since a disk may take longer than clients wait for the agent. Destroying it waits.
    std::future<void> saving_;
};

} // namespace sacache
