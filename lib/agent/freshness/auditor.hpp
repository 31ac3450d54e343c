#pragma once

#include "agent/freshness/subscriptions.hpp"

namespace sacache {

// Catches the changes that raise no trap, by asking the SA again for a sample of what is cached.
// A host that makes no lookups makes no audits: its next lookup comes to the agent, and waits for one.
class Auditor final : public Service {
public:
    Auditor(ServedPort& port, Subscriptions& subscriptions);

    // Call before serving from the store or adding to it. True if that must wait: `then` is called after the audit.
    bool must_audit_first(std::function<void()> then);

    void port_was_reset() override;
    void reconfigured() override;
    void describe(nlohmann::json& port) const override;

private:
    void interval_ended();
    void start();
    void check(const SaRequest& request, const std::function<void(const SaReply&)>& judge);
    void finish();
    void schedule();

    ServedPort& port_;
    Subscriptions& subscriptions_;
    // When the last audit began, or the store was last known to be empty. On the coarse clock.
    Millis audited_at_ = -forever;
    Millis started_at_ = 0;
    std::uint64_t lookups_then_ = 0;
    bool was_asked_ = false;
    SaCalls checks_;
    std::vector<std::function<void()>> waiting_;
    Timer timer_;
    std::uint64_t audits_ = 0;
    std::uint64_t mismatches_ = 0;
};

} // namespace sacache
