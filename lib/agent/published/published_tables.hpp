#pragma once

#include "agent/freshness/subscriptions.hpp"
#include "agent/published/source.hpp"
#include "agent/qos/sharing.hpp"
#include "agent/relay/generation_news.hpp"

#include <deque>

namespace sacache {

// Fills the port's replicas from the publishers that [published] names, and keeps them at the newest generation.
class PublishedTables final : public Service {
public:
    // Where the generation that was installed last came from. Its names stay of use after its paths have gone.
    struct Origin {
        std::string url;
        publish::ViewFiles view;
        Guid sm_guid{};
    };

    PublishedTables(ServedPort& port, Subscriptions& subscriptions, GenerationNews& news, Sharing& sharing);

    bool is_configured() const { return settings_.has_value(); }
    bool is_serving() const { return installed_.has_value(); }
    // Looks for a new generation now. `done` is called once it is installed or none is to be had, within
    // max_refresh_time, and never from within this call.
    void refresh(std::function<void()> done);
    static constexpr Millis max_refresh_time = 8'000;

    // The paths to this port and to its class's donor are never taken from a generation.
    bool is_never_published(const Gid& gid, Lid lid) const;
    // What is wrong with each URL that matters to this port. Empty if nothing is.
    std::string problem() const;
    const std::optional<Origin>& origin() const { return origin_; }
    const std::shared_ptr<published::FileCache>& files() const { return files_; }

    void audit_failed(const QueryKey& asked, const QueryKey& key) override;
    void port_was_reset() override;
    void reconfigured() override;
    void tick() override { advance(); }
    void stopping() override;
    bool wants_notices(Topic topic) const override { return topic == Topic::ports && has_started_; }
    void describe(nlohmann::json& port) const override;

private:
    using Source = published::Source;
    using Verdict = published::Acceptance::Verdict;

    // The generation whose replicas are in the store.
    struct Installed {
        publish::WallTime generation = 0;
        Millis asked_at = 0;
        Millis confirmed_at = 0;
        Guid donor{};
        Lid donor_lid{};
    };
    struct Refresh {
        Millis asked_at;
        std::function<void()> done;
    };

    void advance();
    void follow_store();
    void follow_offers();
    void follow_relay();
    void start_load();
    void start_polls();
    void end_refreshes();
    void install(const Source& source, const published::Offer& offer, Store::Epoch begun_in,
                 published::LoadResult result);
    void withdraw();
    void discard(std::list<ReplicaWriter> replicas);

    Verdict judge(const published::Offer& offer) const;
    std::string mismatch_of(const Source& source) const;
    std::string problem_of(const Source& source) const;
    bool is_of_other_subnet(const Source& source) const;
    bool is_worth_loading(const Source& source) const;
    bool awaits_confirmation(const Source& source) const;
    Millis poll_due(const Source& source) const;
    Store::Epoch epoch_at(Millis time) const;
    bool is_stale() const;

    ServedPort& port_;
    Subscriptions& subscriptions_;
    GenerationNews& news_;
    Sharing& sharing_;
    std::optional<PublishedSettings> settings_;
    std::shared_ptr<published::FileCache> files_ = std::make_shared<published::FileCache>();
    std::list<Source> sources_;
    published::Acceptance acceptance_;
    std::optional<Installed> installed_;
    std::optional<Origin> origin_;
    std::shared_ptr<const published::PortTables> last_tables_;

    // The store's epoch at times since its last flush, oldest first.
    std::deque<std::pair<Millis, Store::Epoch>> epochs_;
    bool has_started_ = false;
    bool has_notices_ = false;
    // Of the time between polls, in thousandths. It differs between hosts, so that they do not poll in step.
    Millis poll_share_ = port_.loop().jitter(800, 1'200);
    // From then on, each source that has not been polled since is due.
    Millis poll_all_at_ = 0;
    publish::WallTime announced_ = 0;
    std::list<Refresh> refreshes_;

    std::string logged_problem_;
    std::uint64_t fetches_ = 0;
    std::uint64_t failures_ = 0;
    published::Worker remover_;
    Timer timer_;
};

} // namespace sacache
