#include "agent/warm/paced_queries.hpp"

#include "mad/node_record.hpp"

namespace sacache {
namespace {

// Enough to hide the round trip, and a quarter of what a port may have outstanding by default.
constexpr std::size_t paced_window = 16;
constexpr Millis paced_budget = 30'000;

} // namespace

void PacedQueries::run(Feed feed, std::function<void()> drained)
{
    feed_ = std::move(feed);
    drained_ = std::move(drained);
    refill();
}

void PacedQueries::ask(const SaPacket& mad, Route route, SaCall::Done done, Millis timeout)
{
    calls_.start({mad, route, timeout, paced_budget, lane_}, [this, done = std::move(done)](const SaReply& reply) {
        done(reply);
        refill();
    });
}

void PacedQueries::cancel()
{
    feed_ = nullptr;
    drained_ = nullptr;
    calls_.cancel();
}

void PacedQueries::refill()
{
    while (feed_ && calls_.size() < paced_window && feed_()) {
    }
    if (calls_.empty() && drained_) {
        feed_ = nullptr;
        std::exchange(drained_, nullptr)();
    }
}

void PacedQueries::walk_lids(const std::function<void(Lid, std::size_t)>& ask_about,
                             const std::function<void()>& drained)
{
    ask(make_switches_query(), port_.state().default_route(), [this, ask_about, drained](const SaReply& reply) {
        const PortState& port = port_.state();
        // Where no switch tells, every LID has to be tried.
        const Lid top =
            (reply.is_answered() ? top_lid_in(reply.mad) : std::nullopt).value_or(Lid(raw(first_multicast_lid) - 1));
        const std::size_t count = raw(top) >> port.lmc;
        drained_ = drained;
        feed_ = [ask_about, count, lmc = port.lmc, next = std::size_t{0}]() mutable {
            if (next == count)
                return false;
            ask_about(Lid(++next << lmc), count);
            return true;
        };
    });
}

} // namespace sacache
