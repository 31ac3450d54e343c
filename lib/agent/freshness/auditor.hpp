#pragma once

#include "agent/core/served_port.hpp"
#include "agent/freshness/stable_periods.hpp"

namespace sacache {

// Catches the changes that raise no trap. An answer is served for audit_interval after the SA gave it, or repeated
// another of its class. Then a program's lookup is the audit: Queries sends it to the SA, and this compares the answer.
class Auditor final : public Service {
public:
    enum class Status {
        current,
        // It may be served, but this lookup must also go to the SA, so that others go on hitting.
        due,
        // It is served again only if the SA confirms its class, or is silent.
        lapsed,
    };

    // An SA that has not answered an audit by then counts as silent.
    static constexpr Millis silence = 2'000;

    explicit Auditor(ServedPort& port) : port_(port), probe_(port.sa(), Reason::audit) {}

    // Of a cached answer that a client has not served itself.
    Status status_of(const QueryKey& key, Millis asked_at);
    // A lookup that was not `current` goes to the SA. True unless the class has an audit under way already.
    bool begin(const QueryKey& key);
    // An audit of this class has only just gone out, and is worth waiting for.
    bool should_hold(const QueryKey& key) const;
    // Call with each reply to a program's query, before the store learns it. `asked` went to the SA, and `key` is
    // its shared key.
    void judge(const QueryKey& asked, const QueryKey& key, const SaReply& reply, bool is_audit);

    void port_was_reset() override;
    void reconfigured() override;
    void tick() override;
    void describe(nlohmann::json& port) const override;

private:
    struct Class {
        StablePeriods stable;
        // The latest stable period, or all time while the SA is silent.
        StablePeriods::Period served;
        // Since when an audit is unanswered.
        std::optional<Millis> waiting_since;
        // No early audit starts before this.
        Millis next_audit_at = 0;

        bool is_silent() const { return served.from == -forever; }
    };

    // Asks one query again and again, to tell a change of SL from an SM that chooses it at random.
    struct SlProbe {
        QueryKey asked;
        QueryKey key;
        Millis cached_at = 0;
        std::uint8_t last_sl = 0;
        unsigned sent = 0;
        unsigned changes = 0;
    };

    Class& class_of(const QueryKey& key);
    void confirm(const QueryKey& key, StablePeriods::Period period);
    void serve_through_silence(const QueryKey& audit_class, Class& state);
    void publish(const QueryKey& audit_class, const Class& state);
    Millis retry_pause() const;
    void send_probe(SlProbe probe);
    void flush(const QueryKey& asked, const QueryKey& key);

    ServedPort& port_;
    // By audit_class_of(). All times are on the coarse clock.
    std::map<QueryKey, Class> classes_;
    SaCall probe_;
    Millis probe_credit_at_ = 0;
    std::uint64_t audits_ = 0;
    std::uint64_t mismatches_ = 0;
};

} // namespace sacache
