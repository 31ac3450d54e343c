#include "agent/warm/paced_queries.hpp"

#include "mad/node_record.hpp"

namespace sacache {
namespace {

// Enough to hide the round trip, and a quarter of what a port may have outstanding by default.
constexpr std::size_t paced_window = 16;
constexpr Millis paced_budget = 30'000;
constexpr unsigned min_ports_after_last = 128;

} // namespace

void PacedQueries::run(Feed feed, std::function<void()> drained)
{
    feed_ = std::move(feed);
    drained_ = std::move(drained);
    refill();
}

void PacedQueries::ask(SaRequest request, SaCall::Done done)
{
    request.budget = paced_budget;
    request.lane = lane_;
    calls_.start(request, [this, done = std::move(done)](const SaReply& reply) {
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

void PacedQueries::walk_lids(const AskAbout& ask_about, const std::function<void()>& drained, bool may_ask_switch)
{
    const auto begin = [this, ask_about, drained](std::optional<Lid> top) {
        const PortState& port = port_.state();
        top_ = top.value_or(Lid{});
        is_top_guessed_ = !top;
        found_port(std::max({port.lid, port.sm_lid, port_.store().highest_lid()}));
        drained_ = drained;
        feed_ = [this, ask_about, lmc = port.lmc, next = std::size_t{0}]() mutable {
            const std::size_t count = raw(top_) >> lmc;
            if (next == count)
                return false;
            ask_about(Lid(++next << lmc), count);
            return true;
        };
    };
    if (may_ask_switch)
        return ask({make_switches_query(), port_.state().default_route()}, [begin](const SaReply& reply) {
            begin(reply.is_answered() ? top_lid_in(reply.mad) : std::nullopt);
        });
    begin({});
    refill();
}

// An SM gives out LIDs from 1 up, and partitions leave longer gaps in a larger fabric.
void PacedQueries::found_port(Lid lid)
{
    const unsigned gap = std::max<unsigned>(raw(lid), min_ports_after_last << port_.state().lmc);
    if (is_top_guessed_)
        top_ = std::max(top_, Lid(std::min(raw(lid) + gap, raw(first_multicast_lid) - 1U)));
}

} // namespace sacache
