#pragma once

#include "agent/paths/replicator.hpp"

#include <unordered_map>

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
    using WaiterId = std::pair<std::uint64_t, std::uint64_t>;

    struct PendingQuery;

    // One client's query, until it is answered. It passes through the stages in order, and may skip any.
    struct Waiter {
        enum class Stage { new_one, awaiting_audit, awaiting_replica, awaiting_sa };

        Waiter(Queries& queries, WaiterId id, Connection& from, std::uint64_t message, const Submission& submitted);
        Waiter(const Waiter&) = delete;
        Waiter& operator=(const Waiter&) = delete;
        ~Waiter() { --connection.account()->queries; }

        Connection& connection;
        std::uint64_t message_id;
        Submission submission;
        QueryKey key;
        Millis deadline;
        // Zero if only a new answer will do.
        Millis max_age = 0;
        Stage stage = Stage::new_one;
        PendingQuery* query = nullptr;
        Timer timer;
    };

    // One query to the SA.
    struct PendingQuery {
        explicit PendingQuery(SaClient& sa) : call(sa) {}

        SaCall call;
        QueryKey key;
        Store::Epoch epoch = 0;
        Millis started_at = 0;
        std::set<WaiterId> waiters;
        std::list<PendingQuery>::iterator place;
    };

    struct KeyHash {
        std::uint64_t seed;
        std::size_t operator()(const QueryKey& key) const { return key.hash(seed); }
    };

    void advance(WaiterId id, Waiter::Stage from);
    std::function<void()> wait_in(WaiterId id, Waiter& waiter, Waiter::Stage stage);
    bool answer_from_store(Waiter& waiter);
    void ask_sa(WaiterId id, Waiter& waiter);
    void on_response(PendingQuery& pending, const SaReply& reply);
    void timer_expired(WaiterId id);
    void give_up(WaiterId id);
    void stop_merging(const PendingQuery& pending);

    ServedPort& port_;
    Subscriptions& subscriptions_;
    Auditor& auditor_;
    Replicator& replicator_;
    KeyMaker keys_;
    std::map<WaiterId, Waiter> waiters_;
    std::uint64_t next_waiter_ = 0;
    std::list<PendingQuery> pending_;
    // The newest pending query for each question.
    std::unordered_map<QueryKey, PendingQuery*, KeyHash> joinable_;
};

} // namespace sacache
