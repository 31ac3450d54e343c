#pragma once

#include "publish/pass.hpp"
#include "publisher/sa_port.hpp"

namespace sacache {

// Tells a publisher when paths may have changed: on a jump in the SM's ActCount, a notice or a change of the port.
class ChangeWatch {
public:
    struct Callbacks {
        std::function<void()> changed;
        // Nothing has changed from the last call of either until that time.
        std::function<void(publish::WallTime)> quiet;
    };

    ChangeWatch(SaPort& port, Callbacks callbacks);

    // The first call starts the watch, from where that pass ended.
    void follow(const publish::PassResult& pass, std::uint64_t sa_key, bool wants_notices);
    // Gives the SA a moment to end the subscriptions.
    void stop();

    bool has_notices() const { return report_agent_ >= 0 && is_subscribed_; }
    std::uint64_t sweeps() const { return sweeps_; }
    std::uint64_t notices() const { return notices_; }

private:
    void poll();
    void received_sm_info(const SaReply& reply, publish::WallTime asked_at);
    void update_subscriptions(bool renews);
    void send_subscriptions(bool subscribes);
    void received_report(const ib_user_mad_t& header, MadView mad);

    SaPort& port_;
    Callbacks callbacks_;
    Timer timer_;
    SaCall poll_;
    std::optional<SmInfoRecord> sm_;
    Millis sm_read_at_ = 0;
    std::size_t switches_ = 0;
    std::uint64_t sa_key_ = 0;

    SaCalls subscriptions_;
    bool wants_notices_ = false;
    bool is_subscribed_ = false;
    int report_agent_ = -1;
    Millis next_look_for_agent_ = 0;
    std::uint64_t sweeps_ = 0;
    std::uint64_t notices_ = 0;
};

} // namespace sacache
