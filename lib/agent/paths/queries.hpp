#pragma once

#include "agent/paths/replicator.hpp"

namespace sacache {

// Answers the queries that missed in a client: from the store if it can, and otherwise with one SA query for all who
// ask the same.
class Queries final : public Service {
public:
    Queries(ServedPort& port, Subscriptions& subscriptions, Auditor& auditor, Replicator& replicator);

    bool handle(Connection& connection, const Message& message) override;
    void disconnected(Connection& connection) override;

private:
    // The connection's id, and a number of our own.
    using AskerId = std::pair<std::uint64_t, std::uint64_t>;

    // One client's query, until it is answered. It passes through the stages in order, and may skip any.
    struct Asker {
        enum class Stage { new_one, awaiting_audit, awaiting_replica, awaiting_sa };

        Asker(Queries& queries, AskerId id, Connection& from, std::uint64_t message, const Submission& submitted);
        Asker(const Asker&) = delete;
        Asker& operator=(const Asker&) = delete;
        ~Asker() { --connection.account()->queries; }

        Connection& connection;
        std::uint64_t message_id;
        Submission submission;
        QueryKey key;
        Millis deadline;
        // Zero if only a new answer will do.
        Millis max_age = 0;
        Stage stage = Stage::new_one;
        SaClient::Ticket ticket = 0;
        Timer timer;
    };

    // One query to the SA.
    struct Flight {
        QueryKey key;
        Store::Epoch epoch = 0;
        Millis started_at = 0;
        std::set<AskerId> askers;
    };

    struct KeyHash {
        std::uint64_t seed;
        std::size_t operator()(const QueryKey& key) const { return key.hash(seed); }
    };

    void advance(AskerId id, Asker::Stage from);
    std::function<void()> wait_in(AskerId id, Asker& asker, Asker::Stage stage);
    bool answer_from_store(Asker& asker);
    void ask_sa(AskerId id, Asker& asker);
    void landed(const SaReply& reply);
    void timer_expired(AskerId id);
    void give_up(AskerId id);
    Flight end_flight(SaClient::Ticket ticket);

    ServedPort& port_;
    Subscriptions& subscriptions_;
    Auditor& auditor_;
    Replicator& replicator_;
    KeyMaker keys_;
    std::map<AskerId, Asker> askers_;
    std::uint64_t next_asker_ = 0;
    std::unordered_map<SaClient::Ticket, Flight> flights_;
    // The newest flight for each question.
    std::unordered_map<QueryKey, SaClient::Ticket, KeyHash> joinable_;
};

} // namespace sacache
