#pragma once

#include "agent/core/allowance.hpp"
#include "agent/warm/job.hpp"

namespace sacache {

// Runs the warm-ups that clients ask for, by MessageType::warm or by the command "warm", and reports their progress.
class Warmer final : public Service {
public:
    static constexpr std::size_t max_jobs_for_user = 16;
    static constexpr std::size_t max_text_for_user = 2 << 20;

    Warmer(ServedPort& port, Replicator& replicator, Sharing& sharing, SaTrust& trust, PublishedTables& published,
           NodeDirectory& directory, NodeDirectory& directory_with_key);
    // NOLINTNEXTLINE(bugprone-exception-escape): the JSON library's throw is for a value that cannot be made here.
    ~Warmer() override { stopping(); }

    bool handle(Connection& connection, const Message& message) override;
    bool control(Connection& connection, std::uint64_t id, const nlohmann::json& request) override;
    void noticed(const Notice& notice) override;
    void tick() override;
    void stopping() override;
    bool has_duties() const override { return !jobs_.empty(); }
    // A long walk stores nothing until its end, so it needs the notices of that time.
    bool wants_notices(Topic topic) const override;

private:
    struct Waiter {
        std::weak_ptr<Connection> connection;
        std::uint64_t message_id = 0;
        bool wants_json = false;

        void send(WarmProgress progress) const;
        void send(const WarmOutcome& outcome) const;
        void refuse(int error, const std::string& cause) const { send({{.error = error}, {cause}}); }
    };
    struct Running {
        Waiter waiter;
        uid_t user = 0;
        std::size_t text_size = 0;
        std::shared_ptr<WarmJob> job;
        WarmProgress last_sent;
        Millis sent_at = 0;
    };

    void start(const Waiter& waiter, const WarmRequest& request, std::string_view destinations);
    bool has_room_for(uid_t user, std::size_t text_size) const;
    void send_progress();

    WarmServices services_;
    std::list<Running> jobs_;
    Timer progress_;
    // A warm-up can cost the SA far more than the single queries that the kernel would make for a path reader.
    UserAllowance readers_allowance_{32, 10'000};
};

} // namespace sacache
