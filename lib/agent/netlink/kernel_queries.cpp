#include "agent/netlink/kernel_queries.hpp"

#include "agent/netlink/ls_socket.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

// Connections count their lanes up from 1.
constexpr std::uint64_t kernel_lane = UINT64_MAX;
// The rest of the kernel's timeout is for the request's wait in the socket.
constexpr Millis max_wait = LsSocket::kernel_timeout - 30;
// A query is sent once, since the kernel does the retrying. An answer too late for the kernel is still stored.
constexpr Millis sa_timeout = 2'000;

} // namespace

KernelQueries::KernelQueries(ServedPort& port, Queries& queries, ClientLogs& logs)
    : port_(port), queries_(queries), logs_(logs), deadline_(port.loop(), [this] { check_deadline(); })
{
}

void KernelQueries::ask(const PathQuery& query, bool may_ask_sa, Reply reply)
{
    const Caller kernel{.origin = Origin::kernel};
    const Route route = port_.state().default_route();
    const QueryKey key = key_of(query, UMAD_METHOD_GET, route);
    if (logs_.is_observed_route(key))
        return reply({});
    if (!port_.state().active || port_.decide(kernel, key).mode != Mode::cached) {
        ++port_.stats_of(Origin::kernel).passed;
        return decline(query, reply);
    }

    const Millis now = port_.loop().now();
    const std::uint64_t id = next_id_++;
    Pending& pending = pending_[id] = {query, std::move(reply), now + max_wait};
    queries_.ask({.mad = query.request(UMAD_METHOD_GET),
                  .route = route,
                  .caller = kernel,
                  .may_ask_sa = may_ask_sa && budget_.may_ask(now),
                  .timeout = sa_timeout,
                  .budget = sa_timeout,
                  .lane = kernel_lane},
                 pending.stats, [this, id](const Queries::Result& result) { on_result(id, result); });

    if (!pending_.contains(id))
        return;
    budget_.asked(now);
    deadline_.start_at(pending_.begin()->second.deadline);
}

void KernelQueries::on_result(std::uint64_t id, const Queries::Result& result)
{
    using Outcome = Queries::Result::Outcome;
    Pending pending = std::move(pending_.extract(id).mapped());
    if (pending_.empty())
        deadline_.cancel();
    pending.stats.passed += result.outcome == Outcome::declined && !pending.stats.misses && !pending.stats.merged;
    port_.stats_of(Origin::kernel) += pending.stats;

    const MadView response(result.mad);
    if (result.outcome == Outcome::answered && response.status() == 0) {
        pending.stats.misses ? budget_.answered_in_time() : budget_.saved_query();
        pending.reply(response.record<ibv_path_record>());
        return queries_.record(result, 0);
    }
    // A reply cannot carry the SA's error, so the kernel must get that from the SA itself.
    if (result.outcome != Outcome::declined)
        count_wasted(pending.stats.misses);
    decline(pending.query, pending.reply);
}

void KernelQueries::decline(const PathQuery& query, const Reply& reply)
{
    reply({});
    if (port_.state().active)
        logs_.kernel_passed(query);
}

// When the oldest is late, so will be those queued behind it, and their queries are better not sent at all.
void KernelQueries::check_deadline()
{
    const Millis deadline = pending_.begin()->second.deadline;
    if (port_.loop().now() < deadline)
        return deadline_.start_at(deadline);
    const auto queries = std::ranges::count_if(pending_, [](const auto& entry) { return entry.second.stats.misses; });
    count_wasted(std::min<std::uint64_t>(queries, port_.config().max_outstanding));
    decline_all();
}

void KernelQueries::count_wasted(std::uint64_t count)
{
    wasted_ += count;
    if (count > 0)
        budget_.wasted_queries(static_cast<std::int64_t>(count), port_.loop().now());
}

void KernelQueries::decline_all()
{
    deadline_.cancel();
    queries_.cancel(kernel_lane);
    for (const auto& [id, pending] : std::exchange(pending_, {})) {
        port_.stats_of(Origin::kernel) += pending.stats;
        decline(pending.query, pending.reply);
    }
}

void KernelQueries::reconfigured()
{
    if (!port_.config().netlink)
        decline_all();
}

void KernelQueries::describe(nlohmann::json& port) const
{
    if (port_.config().netlink)
        port["netlink"] = {{"asked_twice", wasted_}, {"declines_misses", !budget_.may_ask(port_.loop().now())}};
}

} // namespace sacache
