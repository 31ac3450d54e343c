#pragma once

#include "agent/published/published_names.hpp"
#include "agent/warm/node_index.hpp"
#include "agent/warm/paced_queries.hpp"
#include "agent/warm/sa_trust.hpp"

namespace sacache {

// The names of the fabric's nodes, fetched when somebody needs them. It answers the command "names".
// A port has two: what the SA shows only to its key is kept apart, for root and the agent's owner.
class NodeDirectory final : public Service {
public:
    static constexpr Millis lifetime = 15 * 60'000;

    // With an error the index is null, or has only the names of the node-name-map.
    using Done = std::function<void(const std::shared_ptr<const NodeIndex>& index, const std::string& error)>;

    NodeDirectory(ServedPort& port, SaTrust& trust, PublishedTables& published, bool with_key);

    bool serves(const Peer& peer) const { return with_key_ == (trust_.has_key() && peer.is_privileged()); }

    // An index of at most that age. `done` is never called from within this call. With [published] the names come from
    // there, and the SA is asked only if `may_ask_sa`.
    void get(Millis max_age, Done done, bool may_ask_sa = false);

    bool control(Connection& connection, std::uint64_t id, const nlohmann::json& request) override;
    void noticed(const Notice& notice) override;
    void port_was_reset() override { invalidate(); }
    void reconfigured() override { invalidate(); }
    void tick() override;
    void stopping() override;

private:
    SaRequest request_for(const SaPacket& query, Millis timeout) const;
    void fetch();
    void fetch_published();
    void ask_sa();
    void walk();
    void finish(const std::string& error = "");
    void take(const std::shared_ptr<const NodeIndex>& index, const std::string& error);
    void use_map_alone();
    void notify_waiters(const std::shared_ptr<const NodeIndex>& index, const std::string& error);
    void invalidate();
    Bytes names_reply(const std::shared_ptr<const NodeIndex>& index);
    NodeNameMap read_map() const;

    ServedPort& port_;
    SaTrust& trust_;
    bool with_key_;
    std::shared_ptr<const NodeIndex> index_;
    // Why the index has only the map's names.
    std::string error_;
    Millis fetched_at_ = 0;
    std::vector<Done> waiting_;
    std::set<std::uint64_t> asking_connections_;
    Timer start_timer_;
    // Made once for each index, since it takes long on a large fabric.
    std::string reply_;
    std::weak_ptr<const NodeIndex> reply_is_for_;

    // Of the fetch that is under way.
    std::vector<NodeRecord> collected_;
    bool is_outdated_ = false;
    bool may_ask_sa_ = false;
    PublishedNames published_;
    PacedQueries queries_;
    TrustProbe probe_;
};

} // namespace sacache
