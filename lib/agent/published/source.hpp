#pragma once

#include "agent/published/acceptance.hpp"
#include "agent/published/loading.hpp"
#include "agent/published/worker.hpp"

namespace sacache::published {

// One URL, and what a port has last had from it. Each has a thread of its own, so one that hangs holds up no other.
class Source {
public:
    // Why a generation could not be loaded.
    struct Rejection {
        publish::WallTime generation = 0;
        std::string cause;
        // It would be the same next time, so there is no retry.
        bool is_not_for_host = false;
        Millis retry_at = forever;
    };

    // `on_end` is called after each poll and each load that failed, with whether it did.
    Source(EventLoop& loop, std::string url, const PublishedSettings& settings, std::shared_ptr<FileCache> cache,
           std::function<void(bool failed)> on_end);

    // Both need a source that is not busy. `loaded` is called only on success.
    void poll();
    void load(LoadRequest request, std::function<void(LoadResult)> loaded);

    const std::string& url() const { return url_; }
    bool is_busy() const { return worker_.is_busy(); }
    bool is_loading() const { return is_busy() && is_loading_; }
    // Of the last poll or load.
    Millis started_at() const { return started_at_; }
    // When the last poll that has ended was started.
    Millis polled_at() const { return polled_at_; }

    // It stays when a later poll fails.
    const std::optional<Offer>& offer() const { return offer_; }
    // Why the last poll failed, or is overdue. Empty if neither.
    std::string fault() const;
    // Its manifest has been replaced by that of an older generation.
    bool has_gone_back() const { return offer_ && offer_->pass().generation < highest_generation_; }
    // Null unless the offer's generation could not be loaded.
    const Rejection* rejection() const;
    void forget_rejection() { rejection_ = {}; }

private:
    void take(publish::Manifest manifest);
    void reject(publish::WallTime generation, const std::exception& error);

    EventLoop& loop_;
    std::string url_;
    Millis poll_interval_;
    std::function<void(bool)> on_end_;
    std::shared_ptr<RemoteDirectory> directory_;
    std::optional<Offer> offer_;
    publish::WallTime highest_generation_ = 0;
    std::string fault_;
    Rejection rejection_;
    unsigned failed_loads_ = 0;
    bool is_loading_ = false;
    Millis started_at_ = -forever;
    Millis polled_at_ = -forever;
    Worker worker_;
};

} // namespace sacache::published
