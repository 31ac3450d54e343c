#include "umad/sa_engine.hpp"

namespace sacache {
namespace {

constexpr std::uint32_t min_window = 4;
constexpr Millis min_try = 50;
constexpr Millis max_try = 8'000;
constexpr Millis min_busy_pause = 8;
constexpr Millis max_busy_pause = 256;
// A TID is the transaction's serial and the number of the try, so a late response to any try finds it.
constexpr unsigned try_bits = 8;
constexpr std::uint32_t try_mask = (1U << try_bits) - 1;

Millis doubled(Millis first, unsigned tries)
{
    return std::min(std::clamp(first, min_try, max_try) << std::min(tries - 1, 8U), max_try);
}

} // namespace

void SaTransaction::cancel()
{
    if (engine_)
        std::exchange(engine_, nullptr)->leave_window(*this);
    serial_link_.unlink();
    due_link_.unlink();
    queue_link_.unlink();
}

void SaEngine::start(SaTransaction& transaction, const SaRequest& request, Millis now)
{
    enqueue(transaction, request, now);
    send_queued(now);
}

void SaEngine::enqueue(SaTransaction& transaction, const SaRequest& request, Millis now)
{
    transaction.cancel();
    do
        transaction.serial_ = ++last_serial_ << try_bits;
    while (by_serial_.count(transaction.serial_));
    transaction.engine_ = this;
    transaction.request_ = request;
    transaction.lane_ = request.lane;
    transaction.deadline_ = now + request.budget;
    transaction.times_sent_ = 0;
    transaction.send_error_ = 0;
    by_serial_.insert(transaction);
    wait_for_turn(transaction);
}

void SaEngine::received(const ib_user_mad_t& header, MadView mad, Millis now)
{
    const auto found = by_serial_.find(mad.tid() & ~try_mask);
    if (found == by_serial_.end())
        return;
    SaTransaction& transaction = *found;
    const SaRequest& request = transaction.request_;
    const MadView asked(request.mad);
    if (header.status == 0 && (mad.bytes().size() < sa_header_size || mad.attribute() != asked.attribute()))
        return;

    if (header.status == 0 && !mad.is_busy()) {
        busy_pause_ = 0;
        window_ = std::min(window_ + 1, max_outstanding_);
    } else if (header.status == 0 && now >= paused_until_) {
        busy_pause_ = std::clamp(2 * busy_pause_, min_busy_pause, max_busy_pause);
        paused_until_ = now + jitter_(busy_pause_ / 2, busy_pause_);
        shrink_window();
    }
    if (header.status == 0 && (!mad.is_busy() || !request.retry_when_busy || request.send_only_once))
        finish(transaction, {0, mad, header.addr});
    else if (transaction.is_in_window_ && mad.tid() == asked.tid())
        retry_later(transaction, now);
    send_queued(now);
}

void SaEngine::advance(Millis now)
{
    while (!by_due_.empty() && by_due_.begin()->due_ <= now)
        expire(*by_due_.begin(), now);
    send_queued(now);
}

Millis SaEngine::next_due() const
{
    const Millis due = by_due_.empty() ? forever : by_due_.begin()->due_;
    return !queue_.empty() && outstanding_ < window_ ? std::min(due, paused_until_) : due;
}

void SaEngine::wait_for_turn(SaTransaction& transaction)
{
    queue_.insert(transaction);
    set_due(transaction, transaction.deadline_);
}

void SaEngine::send_queued(Millis now)
{
    while (!queue_.empty() && outstanding_ < window_ && now >= paused_until_) {
        const auto next = queue_.upper_bound(last_lane_);
        SaTransaction& transaction = next == queue_.end() ? *queue_.begin() : *next;
        last_lane_ = transaction.lane_;
        transaction.queue_link_.unlink();
        send(transaction, now);
    }
}

void SaEngine::send(SaTransaction& transaction, Millis now)
{
    SaRequest& request = transaction.request_;
    const Millis left = std::max<Millis>(transaction.deadline_ - now, 1);
    set_tid(&request.mad, 0, transaction.serial_ | (transaction.times_sent_ & try_mask));
    transaction.send_error_ = transaction.transmit(request, left);
    if (transaction.send_error_)
        return set_due(transaction, now);
    ++outstanding_;
    transaction.is_in_window_ = true;
    const Millis wait = doubled(request.timeout, ++transaction.times_sent_);
    set_due(transaction, now + std::min(left, jitter_(wait, wait + wait / 4)));
}

void SaEngine::expire(SaTransaction& transaction, Millis now)
{
    if (transaction.is_in_window_)
        shrink_window();
    leave_window(transaction);
    if (transaction.send_error_ || now >= transaction.deadline_)
        finish(transaction, {transaction.send_error_ ? transaction.send_error_ : -ETIMEDOUT});
    else if (transaction.queue_link_.is_linked() || transaction.request_.send_only_once)
        set_due(transaction, transaction.deadline_);
    else
        wait_for_turn(transaction);
}

void SaEngine::retry_later(SaTransaction& transaction, Millis now)
{
    const Millis pause = doubled(min_try, transaction.times_sent_);
    leave_window(transaction);
    set_due(transaction, std::min(transaction.deadline_, now + jitter_(pause / 2, pause)));
}

void SaEngine::set_due(SaTransaction& transaction, Millis due)
{
    transaction.due_link_.unlink();
    transaction.due_ = due;
    by_due_.insert(transaction);
}

void SaEngine::leave_window(SaTransaction& transaction)
{
    outstanding_ -= std::exchange(transaction.is_in_window_, false);
}

void SaEngine::shrink_window()
{
    window_ = std::max(window_ / 2, std::min(min_window, max_outstanding_));
}

void SaEngine::finish(SaTransaction& transaction, SaReply reply)
{
    transaction.cancel();
    reply.times_sent = transaction.times_sent_;
    transaction.on_reply(reply);
}

} // namespace sacache
