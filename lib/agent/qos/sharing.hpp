#pragma once

#include "agent/freshness/auditor.hpp"
#include "agent/qos/policy_watch.hpp"

namespace sacache {

// Decides which path queries share an answer although their ServiceID, QoS class or traffic class differs, and
// publishes that as the port's Equivalence. With a policy file the file decides. Without one, all are equal for
// audit_interval after the SA has said that it has no QoS. Either needs one answer that does not echo those fields.
class Sharing final : public Service {
public:
    Sharing(ServedPort& port, Auditor& auditor);

    const Equivalence& equivalence() const { return port_.store().equivalence(); }
    // That, or what will hold once the SA has confirmed it.
    const Equivalence& expected_equivalence() const
    {
        return equivalence().basis == Equivalence::Basis::unconfirmed ? candidate() : equivalence();
    }
    // The expectation is only that the SA has no QoS.
    bool is_guessing() const
    {
        return equivalence().basis == Equivalence::Basis::unconfirmed && needs_class_port_info();
    }

    // A lookup has missed. Asks for ClassPortInfo if sharing would save it, and is true if it should wait for the
    // outcome, which Service::store_updated() announces.
    bool should_hold(const QueryKey& asked, Millis max_age);
    // Call with each reply to a program's query, before the audit sees it.
    void inspect(const QueryKey& asked, const SaReply& reply, Store::Epoch asked_in);
    // Stores a response to asked.request() under the key that it shares now. The rest is as for Store::learn().
    void learn(const QueryKey& asked, MadView response, const ib_mad_addr_t& from, Millis asked_at,
               Store::Epoch asked_in, bool keep = true);

    // For what an administrator has asked for: finds out now what can be shared, with at most two queries. `done` is
    // called within two seconds, and never from within this call.
    void confirm(std::function<void()> done);

    // The QoS ranges of the published tables, which stand in for a policy file. Any other basis ends that.
    void use_published(const Equivalence& equivalence);

    void audit_failed(const QueryKey& asked, const QueryKey& key) override;
    void port_was_reset() override;
    void reconfigured() override;
    void tick() override;
    void describe(nlohmann::json& port) const override;

private:
    enum class Known { unknown, no, yes };

    // A lookup that went to the SA while the equivalence was unconfirmed.
    struct Miss {
        QueryKey asked;
        Millis missed_at = 0;
        // The rest is set once the SA has given a path.
        std::vector<std::uint8_t> response;
        ib_mad_addr_t from{};
        Store::Epoch asked_in = 0;
    };

    Equivalence::Basis basis() const;
    // What holds if the SA confirms it.
    const Equivalence& candidate() const;
    bool has_policy() const { return policy_.is_configured() || published_; }
    bool needs_class_port_info() const;
    void update();
    bool is_stored(const QueryKey& key, Millis oldest) const;
    void remember(Miss miss);
    void look_for_echo(const QueryKey& asked, MadView response);
    void share_misses();
    void ask_class_port_info();
    void expire();
    void advance_confirmation();
    void note_contradiction(const QueryKey& asked, const SaReply& reply);
    void ask_suspects_again();
    void forget_mismatch();
    void read_policy();
    std::string warning() const;

    ServedPort& port_;
    Auditor& auditor_;
    PolicyWatch policy_;
    std::optional<Equivalence> published_;
    Known has_qos_ = Known::unknown;
    Known echoes_ = Known::unknown;

    SaCall class_port_info_;
    // When it was last asked for, and whether the last try brought nothing. All times are on the coarse clock.
    Millis asked_at_ = -forever;
    bool is_silent_ = false;
    Millis credit_at_ = 0;
    Timer expiry_;
    // An answer has been stored under another key than its own since the last ClassPortInfo.
    bool has_borrowed_ = false;
    // By their key under candidate().
    std::map<QueryKey, Miss> misses_;
    // Of the last one whose answer is still to come and can show an echo.
    Millis last_miss_at_ = -forever;

    std::vector<std::function<void()>> confirming_;
    Timer confirmation_;
    SaCall echo_probe_;
    bool has_probed_ = false;

    // The last two queries that shared a key and got different answers.
    std::optional<std::array<QueryKey, 2>> contradiction_;
    // Says which queries got different answers. Empty unless an audit has ended the sharing.
    std::string mismatch_;
    // Those two queries, until they have been asked again.
    std::optional<std::array<QueryKey, 2>> suspects_;
    SaCall recheck_;
    Millis recheck_credit_at_ = 0;
};

} // namespace sacache
