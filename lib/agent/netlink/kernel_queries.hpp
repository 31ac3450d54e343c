#pragma once

#include "agent/activity/client_logs.hpp"
#include "agent/netlink/miss_budget.hpp"
#include "agent/paths/queries.hpp"

namespace sacache {

// Answers the kernel's path queries for one port, through Queries. To decline one is always safe: the kernel then asks
// the SA itself. So that is done for whatever is not `cached`, for an error, and before the kernel's timeout.
class KernelQueries final : public Service {
public:
    // Called once, perhaps from within ask(). Empty declines.
    using Reply = std::function<void(const std::optional<ibv_path_record>&)>;

    KernelQueries(ServedPort& port, Queries& queries, ClientLogs& logs);
    ~KernelQueries() override { decline_all(); }

    // For a request that the kernel may have given up on already, `may_ask_sa` is false.
    void ask(const PathQuery& query, bool may_ask_sa, Reply reply);

    void reconfigured() override;
    void describe(nlohmann::json& port) const override;

private:
    struct Pending {
        PathQuery query;
        Reply reply;
        Millis deadline = 0;
        // Of this request alone, so `misses` says whether it caused a query.
        Stats stats;
    };

    void on_result(std::uint64_t id, const Queries::Result& result);
    void decline(const PathQuery& query, const Reply& reply);
    void check_deadline();
    void count_wasted(std::uint64_t count);
    void decline_all();

    ServedPort& port_;
    Queries& queries_;
    ClientLogs& logs_;
    MissBudget budget_;
    // The oldest is first.
    std::map<std::uint64_t, Pending> pending_;
    std::uint64_t next_id_ = 0;
    Timer deadline_;
    std::uint64_t wasted_ = 0;
};

} // namespace sacache
