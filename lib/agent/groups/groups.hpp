#pragma once

#include "agent/activity/recorder.hpp"
#include "agent/core/served_port.hpp"
#include "agent/groups/holders.hpp"

namespace sacache {

// Counts the joins and leaves of one port. The ledger decides; this ties it to the clients, the SA and the files.
class Groups final : public Service, Ledger::Io {
public:
    Groups(ServedPort& port, Recorder& recorder);

    bool handle(Connection& connection, const Message& message) override;
    bool control(Connection& connection, std::uint64_t id, const nlohmann::json& request) override;
    void disconnected(Connection& connection) override;
    void noticed(const Notice& notice) override;
    void port_was_reset() override;
    void reconfigured() override;
    void tick() override;
    void stopping() override;
    bool has_duties() const override { return !ledger_.is_empty(); }
    bool wants_notices(Topic topic) const override;
    void describe(nlohmann::json& port) const override;

private:
    // It outlives its connection, since a request takes effect even if its sender has closed the port.
    struct Waiter {
        std::weak_ptr<Connection> connection;
        std::uint64_t connection_id;
        std::shared_ptr<Account> account;
        std::uint64_t message_id;
        SaPacket mad;
        Route route;
        Nanos asked_at = time_of_day();
        // Set once it has caused a join or a leave at the SA.
        Reason reason = Reason::none;
    };

    Groups(ServedPort& port, Recorder& recorder, const JournalContents& recorded);

    Millis now() const override { return port_.loop().now(); }
    Millis jitter(Millis shortest, Millis longest) override { return port_.loop().jitter(shortest, longest); }
    Gid port_gid() const override { return port_.state().gid(); }
    void record(const StateChange& change) override { journal_.record(change); }
    void ask(const GroupTransaction& transaction) override { to_start_.push_back(transaction); }
    void answer(std::uint64_t request, const GroupOutcome& outcome) override;

    std::optional<MessageType> submit(Connection& connection, std::uint64_t message_id, const Submission& submission);
    void start(const GroupTransaction& transaction);
    Millis send_deadline(const GroupTransaction& transaction);
    void on_response(const GroupTransaction& transaction, const SaReply& reply);
    Route usable(Route route) const;
    void check_holders();
    void schedule_check(bool after_close);
    void run_ledger();
    Millis check_pause();
    void check_membership();

    ServedPort& port_;
    Recorder& recorder_;
    Journal journal_;
    Ledger ledger_;
    Holders holders_;
    std::map<std::uint64_t, Waiter> waiters_;
    std::uint64_t next_request_ = 0;
    // Starting one may import notes, which must wait until the ledger has returned.
    std::vector<GroupTransaction> to_start_;
    SaCalls calls_{port_.sa(), Reason::group_upkeep};
    Timer ledger_timer_;
    Timer holders_timer_;
    Timer unlock_timer_;
    Millis polls_until_ = 0;
    // While the SA is being asked, it is forever.
    Millis check_due_ = 0;
    bool stopping_ = false;
};

} // namespace sacache
