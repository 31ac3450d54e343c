#pragma once

#include "agent/activity/answer_history.hpp"
#include "agent/activity/recorder.hpp"
#include "agent/freshness/auditor.hpp"
#include "agent/paths/replicator.hpp"
#include "agent/qos/sharing.hpp"

#include <unordered_map>

namespace sacache {

// Answers the queries that missed in a client, and those of the agent's own front ends: from the store if it can, and
// otherwise with one SA query for all who ask the same. It sends at most one query for each that it is asked.
class Queries final : public Service {
public:
    struct Query {
        SaPacket mad{};
        Route route;
        Caller caller;
        // Ask the SA even if the answer is cached.
        bool refresh = false;
        bool retry_when_busy = false;
        // If false, what would need a new query to the SA is declined.
        bool may_ask_sa = true;
        // The caller's timeout for one try, and for all of them.
        Millis timeout = 1'000;
        Millis budget = 1'000;
        // It can only tighten the policy.
        Millis max_age = forever;
        // A connection's id, or a number that none can have. Lanes take turns at the SA.
        std::uint64_t lane = 0;
    };
    struct Result {
        enum class Outcome {
            answered,
            // The caller is to use the wire.
            declined,
            timed_out,
        };

        Outcome outcome = Outcome::declined;
        // The SA's response to the caller's MAD, which may be an error. It lasts for the callback.
        Bytes mad;
        Arrival arrival;
        // For record(). The query lasts for the callback, and is null if it was declined at once.
        const Query* query = nullptr;
        Nanos asked_at = 0;
        Verdict verdict = Verdict::hit;
        Cause cause;
    };
    using Done = std::function<void(const Result&)>;

    Queries(ServedPort& port, Subscriptions& subscriptions, Auditor& auditor, Replicator& replicator, Sharing& sharing,
            Recorder& recorder);

    // Calls `done` once, perhaps before it returns. The query is counted in `stats`, which must last until then.
    void ask(const Query& query, Stats& stats, Done done);
    // For `sacache report` and `trace`. One whose caller goes on to ask the SA itself is recorded as that instead.
    void record(const Result& result, pid_t pid);
    // Forgets a lane's queries without calling back, and returns how many there were.
    std::size_t cancel(std::uint64_t lane);

    bool handle(Connection& connection, const Message& message) override;
    void disconnected(Connection& connection) override { connection.account()->queries -= cancel(connection.id()); }
    void store_updated() override;

private:
    // The lane, and a number of our own.
    using WaiterId = std::pair<std::uint64_t, std::uint64_t>;

    // Why a query goes to the SA.
    enum class Purpose { refresh, miss, audit };

    // One query to the SA.
    struct PendingQuery {
        explicit PendingQuery(SaClient& sa) : call(sa) {}

        SaCall call;
        std::list<PendingQuery>::iterator place;
        QueryKey asked;
        QueryKey key;
        Purpose purpose = Purpose::miss;
        // The auditor waits for it, so it is sent even if its waiters go.
        bool is_awaited = false;
        // The replicator counts it as a miss in flight.
        bool is_counted = false;
        Store::Epoch epoch = 0;
        Millis started_at = 0;
        std::set<WaiterId> waiters;
    };

    // One caller's query, until it is answered.
    struct Waiter {
        Waiter(Queries& queries, WaiterId id, const Query& asked_for, Stats& counts, Done when_done);

        Query query;
        Stats* stats;
        Done done;
        // What rules see and the SA is asked, and what the answer is stored and shared under.
        QueryKey asked;
        QueryKey key;
        Millis deadline;
        Nanos asked_at = time_of_day();
        Verdict verdict = Verdict::hit;
        Cause cause;
        // Zero if only a new answer will do.
        Millis max_age = 0;
        // When it was first held back for an audit, a table or the SA's word on sharing.
        std::optional<Millis> held_at;
        bool awaits_table = false;
        PendingQuery* pending = nullptr;
        Timer timer;
    };

    struct KeyHash {
        std::uint64_t seed;
        std::size_t operator()(const QueryKey& key) const { return key.hash(seed); }
    };

    void advance(WaiterId id, bool may_hold);
    std::vector<std::uint8_t> render(const Waiter& waiter, Answer& answer);
    void hold(WaiterId id, Waiter& waiter);
    void wait_for_sa(WaiterId id, Waiter& waiter, Purpose purpose);
    PendingQuery* joinable_for(const Waiter& waiter, Purpose purpose) const;
    Cause cause_of(const Waiter& waiter, Purpose purpose) const;
    PendingQuery& send(Waiter& waiter, Purpose purpose, Millis deadline);
    void on_response(PendingQuery& pending, const SaReply& reply);
    void learn(const PendingQuery& pending, const SaReply& reply);
    void timer_expired(WaiterId id);
    bool answer_despite_silence(WaiterId id);
    void release_waiters();
    static void count(Waiter& waiter, Verdict verdict);
    void finish(WaiterId id, Result result);
    void finish(WaiterId id, const Answer& answer, Bytes response);
    void detach(WaiterId id, Waiter& waiter);
    void retire(PendingQuery& pending, const SaReply* reply);

    ServedPort& port_;
    Subscriptions& subscriptions_;
    Auditor& auditor_;
    Replicator& replicator_;
    Sharing& sharing_;
    Recorder& recorder_;
    AnswerHistory history_;
    KeyMaker keys_;
    std::map<WaiterId, Waiter> waiters_;
    std::uint64_t next_waiter_ = 0;
    std::set<WaiterId> held_;
    std::list<PendingQuery> pending_;
    // The newest pending query for each key.
    std::unordered_map<QueryKey, PendingQuery*, KeyHash> joinable_;
    Timer release_;
    // The next release also looks at the waiters whose query is still in the queue.
    bool store_has_more_ = false;
};

} // namespace sacache
