#include "agent/core/sa_client.hpp"

#include "base/random.hpp"

#include <stdexcept>

namespace sacache {
namespace {

constexpr std::uint32_t min_window = 4;
constexpr Millis min_try = 50;
constexpr Millis max_try = 8'000;
constexpr Millis min_busy_pause = 8;
constexpr Millis max_busy_pause = 256;
// The kernel drops a response that comes after the send's timeout, so that outlasts the transaction.
constexpr Millis min_kernel_timeout = 10'000;
constexpr Millis max_kernel_timeout = 120'000;

double seconds_now()
{
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

Millis doubled(Millis first, unsigned tries)
{
    return std::min(std::clamp(first, min_try, max_try) << std::min(tries - 1, 8U), max_try);
}

} // namespace

void LatencyHistogram::add(double seconds)
{
    ++counts[std::ranges::lower_bound(bounds_s, seconds) - bounds_s.begin()];
    sum_s += seconds;
}

SaClient::Transaction::Transaction(SaClient& client, Ticket ticket, const SaRequest& asked, Done when_done)
    : request(asked), done(std::move(when_done)), deadline(client.loop_.now() + asked.budget), reply{ticket},
      timer(client.loop_, [&client, ticket] { client.timer_expired(ticket); })
{
}

SaClient::SaClient(EventLoop& loop, Device& device, const PortState& port, std::uint32_t max_outstanding)
    : loop_(loop), device_(device), port_(port),
      agent_(device.register_agent(UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, true)), next_tid_(random_word()),
      max_outstanding_(max_outstanding), window_(max_outstanding), pause_(loop, [this] { send_queued(); })
{
    if (agent_ < 0)
        throw std::runtime_error("cannot register for the SA class on port " + name_of(port) + ": " +
                                 std::strerror(errno));
    device_.on_response(UMAD_CLASS_SUBN_ADM, [this](const ib_user_mad_t& header, MadView mad) {
        received(header, mad);
        send_queued();
    });
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): try_emplace moves it.
SaClient::Ticket SaClient::ask(const SaRequest& request, Done done)
{
    const Ticket ticket = next_ticket_++;
    enqueue(ticket, transactions_.try_emplace(ticket, *this, ticket, request, std::move(done)).first->second);
    send_queued();
    return ticket;
}

void SaClient::cancel(Ticket ticket)
{
    if (const auto found = transactions_.find(ticket); found != transactions_.end()) {
        found->second.done = nullptr;
        finish(ticket);
        send_queued();
    }
}

void SaClient::extend(Ticket ticket, Millis deadline)
{
    // Its timer finds the new deadline when it expires.
    if (const auto found = transactions_.find(ticket); found != transactions_.end())
        found->second.deadline = std::max(found->second.deadline, deadline);
}

bool SaClient::was_sent(Ticket ticket) const
{
    const auto found = transactions_.find(ticket);
    return found != transactions_.end() && found->second.reply.times_sent > 0;
}

void SaClient::set_max_outstanding(std::uint32_t most)
{
    window_ = max_outstanding_ = most;
    send_queued();
}

void SaClient::enqueue(Ticket ticket, Transaction& transaction)
{
    transaction.state = Transaction::State::queued;
    transaction.timer.start_at(transaction.deadline);
    lanes_[transaction.request.lane].push_back(ticket);
}

void SaClient::send_queued()
{
    while (!lanes_.empty() && outstanding_ < window_ && !pause_.is_running()) {
        auto lane = lanes_.upper_bound(last_lane_);
        if (lane == lanes_.end())
            lane = lanes_.begin();
        last_lane_ = lane->first;
        const Ticket ticket = lane->second.front();
        lane->second.pop_front();
        if (lane->second.empty())
            lanes_.erase(lane);
        if (const auto found = transactions_.find(ticket);
            found != transactions_.end() && found->second.state == Transaction::State::queued)
            transmit(ticket, found->second);
    }
}

void SaClient::transmit(Ticket ticket, Transaction& transaction)
{
    SaRequest& request = transaction.request;
    const std::uint32_t tid = next_tid_++;
    set_tid(&request.mad, 0, tid);
    const Millis asked_at = coarse_now();
    const Millis left = transaction.deadline - loop_.now();
    const auto address = port_.active ? port_.address_of_sa(request.route) : std::nullopt;
    transaction.sent_at_s = seconds_now();
    if (!address || !device_.send(agent_, *address, bytes_of(request.mad),
                                  std::clamp(left, min_kernel_timeout, max_kernel_timeout))) {
        transaction.state = Transaction::State::unsendable;
        transaction.timer.start_in(0);
        return;
    }

    ++mads_sent_;
    ++outstanding_;
    transaction.state = Transaction::State::outstanding;
    transaction.tids.push_back(tid);
    by_tid_[tid] = ticket;
    if (transaction.reply.times_sent++ == 0)
        transaction.reply.asked_at = asked_at;
    const Millis wait = doubled(request.timeout, transaction.reply.times_sent);
    transaction.timer.start_in(std::min(left, loop_.jitter(wait, wait + wait / 4)));
}

void SaClient::timer_expired(Ticket ticket)
{
    using State = Transaction::State;
    Transaction& transaction = transactions_.at(ticket);
    if (transaction.state == State::outstanding) {
        window_ = std::max(window_ / 2, std::min(min_window, max_outstanding_));
        leave_window(transaction);
    }
    if (transaction.state == State::unsendable)
        transaction.reply.outcome = SaReply::Outcome::unsendable;

    if (transaction.state == State::unsendable || loop_.now() >= transaction.deadline)
        finish(ticket);
    else if (transaction.state == State::queued || transaction.request.send_only_once)
        transaction.timer.start_at(transaction.deadline);
    else
        enqueue(ticket, transaction);
    send_queued();
}

void SaClient::received(const ib_user_mad_t& header, MadView mad)
{
    const auto found = by_tid_.find(mad.tid());
    if (found == by_tid_.end())
        return;
    const Ticket ticket = found->second;
    Transaction& transaction = transactions_.at(ticket);
    const MadView asked(transaction.request.mad);
    const bool is_latest_try = transaction.state == Transaction::State::outstanding && mad.tid() == asked.tid();

    if (header.status != 0) {
        if (is_latest_try)
            rest(transaction, doubled(min_try, transaction.reply.times_sent));
        return;
    }
    if (mad.bytes().size() < sa_header_size || mad.attribute() != asked.attribute() ||
        Lid{be16toh(header.addr.lid)} != port_.sm_lid)
        return;
    by_tid_.erase(found);
    latency_.add(seconds_now() - transaction.sent_at_s);

    if (!mad.is_busy()) {
        busy_pause_ = 0;
        window_ = std::min(window_ + 1, max_outstanding_);
    } else if (!pause_.is_running()) {
        busy_pause_ = std::clamp(2 * busy_pause_, min_busy_pause, max_busy_pause);
        window_ = std::max(window_ / 2, std::min(min_window, max_outstanding_));
        pause_.start_in(loop_.jitter(busy_pause_ / 2, busy_pause_));
    }
    if (mad.is_busy() && transaction.request.retry_when_busy && !transaction.request.send_only_once) {
        if (is_latest_try)
            rest(transaction, doubled(min_try, transaction.reply.times_sent));
        return;
    }
    transaction.reply.outcome = SaReply::Outcome::answered;
    transaction.reply.mad = mad;
    transaction.reply.from = header.addr;
    finish(ticket);
}

void SaClient::rest(Transaction& transaction, Millis span)
{
    leave_window(transaction);
    transaction.timer.start_at(std::min(transaction.deadline, loop_.now() + loop_.jitter(span / 2, span)));
}

void SaClient::leave_window(Transaction& transaction)
{
    outstanding_ -= transaction.state == Transaction::State::outstanding;
    transaction.state = Transaction::State::resting;
}

void SaClient::finish(Ticket ticket)
{
    const auto node = transactions_.extract(ticket);
    Transaction& transaction = node.mapped();
    leave_window(transaction);
    transaction.timer.cancel();
    for (const std::uint32_t tid : transaction.tids)
        by_tid_.erase(tid);
    if (transaction.done)
        transaction.done(transaction.reply);
}

} // namespace sacache
