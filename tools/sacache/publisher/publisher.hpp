#pragma once

#include "agent/qos/policy_watch.hpp"
#include "publish/output.hpp"
#include "publisher/change_watch.hpp"
#include "publisher/settings.hpp"

#include <nlohmann/json.hpp>

namespace sacache {

// Decides when to make a pass, and writes what it gives. Errors are std::runtime_error.
class Publisher {
public:
    explicit Publisher(PublisherOptions options);

    // Returns the pass, for pass_text().
    nlohmann::json run_once();
    // Until SIGTERM or SIGINT. A failed pass is logged and tried again.
    void serve();

private:
    publish::PassResult make_generation();
    void publish_and_follow();
    publish::PassOptions pass_options();
    void refuse(const std::string& reason);
    void try_to_publish();
    void retry_later(const char* state, const std::string& problem);

    void changed();
    void confirm(publish::WallTime quiet_until);
    void schedule(Millis moment);
    void tick();
    void read_signal();
    void write_status();

    PublisherOptions options_;
    PublisherSettings settings_;
    PolicyWatch policy_;
    publish::OutputDirectory output_;
    Fd signals_;
    EventLoop loop_;
    Watch signal_watch_;
    bool is_stopping_ = false;
    SaPort port_;
    ChangeWatch changes_;
    Timer pass_timer_;
    Timer tick_timer_;

    bool is_pass_due_ = true;
    // The first change since the latest pass began.
    std::optional<Millis> changed_at_;
    bool has_policy_changed_ = false;
    Millis retry_pause_ = 0;
    Millis confirmed_at_ = 0;

    // "starting", "current", "outdated", "failing", "refusing" or "stopped". Only a current generation is confirmed.
    std::string state_ = "starting";
    std::string problem_;
    std::string write_problem_;
    std::string published_refusal_;
    nlohmann::json last_pass_;
    std::map<std::string, std::uint64_t> passes_{{"published", 0}, {"refused", 0}, {"failed", 0}};
};

} // namespace sacache
