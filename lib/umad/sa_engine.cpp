#include "umad/sa_engine.hpp"

#include "base/delays.hpp"

namespace sacache {
namespace {

constexpr std::uint32_t min_window = 4;
constexpr Millis min_try = 50;
constexpr Millis max_try = 8'000;
constexpr Millis min_busy_pause = 8;
constexpr Millis max_busy_pause = 256;
constexpr Millis max_wait_without_answers = 1'000;
// A TID is the transaction's serial and the number of the try, so a late response to any try finds it.
constexpr unsigned try_bits = 8;
constexpr std::uint32_t try_mask = (1U << try_bits) - 1;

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
    transaction.request_.backs_off = request.backs_off && !request.for_caller;
    transaction.started_at_ = now;
    transaction.lane_ = request.lane;
    transaction.deadline_ = now + request.budget;
    transaction.times_sent_ = 0;
    transaction.send_error_ = 0;
    by_serial_.insert(transaction);
    wait_for_turn(transaction, now);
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
        answered_at_ = now;
        latency_ = now - transaction.sent_at_;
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

void SaEngine::add_waiter(SaTransaction& transaction, Millis deadline, Millis timeout, Millis now)
{
    if (!transaction.is_pending())
        return;
    transaction.deadline_ = std::max(transaction.deadline_, deadline);
    transaction.request_.timeout = std::min(transaction.request_.timeout, timeout);
    // The try that is out may have been lost. The newcomer pays for another, early enough for its own timeout.
    if (const Millis due = now + timeout / 2; transaction.is_in_window_ && due < transaction.due_)
        set_due(transaction, due);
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

void SaEngine::wait_for_turn(SaTransaction& transaction, Millis now)
{
    if (!transaction.queue_link_.is_linked())
        queue_.insert(transaction);
    const SaRequest& request = transaction.request_;
    const Millis check_at = request.for_caller ? now + std::clamp<Millis>(request.timeout / 10, 1, max_delay) : forever;
    set_due(transaction, std::min(transaction.deadline_, check_at));
}

// Waiting spares the SA the queries of all who would then miss the answer, so it may go on while the SA is answering.
// More than half of the timeout is kept for the wire.
bool SaEngine::can_wait_longer(const SaTransaction& transaction, Millis now) const
{
    const Millis timeout = transaction.request_.timeout;
    const Millis waited = now - transaction.started_at_;
    const Millis max_stall = std::min(timeout / 10, max_wait_without_answers);
    return waited < max_stall || (now - answered_at_ < max_stall && waited + latency_ < timeout * 2 / 5);
}

void SaEngine::send_queued(Millis now)
{
    while (!queue_.empty() && outstanding_ < window_ && now >= paused_until_) {
        const auto next = queue_.upper_bound(last_lane_);
        SaTransaction& transaction = next == queue_.end() ? *queue_.begin() : *next;
        last_lane_ = transaction.lane_;
        send(transaction, now);
    }
}

void SaEngine::send(SaTransaction& transaction, Millis now)
{
    transaction.queue_link_.unlink();
    SaRequest& request = transaction.request_;
    const Millis left = std::max<Millis>(transaction.deadline_ - now, 1);
    const unsigned tries = transaction.times_sent_;
    Millis wait = std::max<Millis>(request.timeout, 1);
    if (request.backs_off) {
        wait = doubled(std::clamp(wait, min_try, max_try), tries, max_try);
        wait = jitter_(wait, wait + wait / 4);
    }
    // No try starts so late that its response could hardly come in time.
    if (left - wait <= wait / 8 + 1)
        wait = left;

    set_tid(&request.mad, 0, transaction.serial_ | (tries & try_mask));
    // The kernel keeps a place for each try until it times out, so only the first stays for a very late response.
    transaction.send_error_ = transaction.transmit(request, tries == 0 ? left : std::min(left, 2 * wait));
    if (transaction.send_error_)
        return set_due(transaction, now);
    ++outstanding_;
    outstanding_for_callers_ += request.for_caller;
    ++transaction.times_sent_;
    transaction.is_in_window_ = true;
    transaction.sent_at_ = now;
    set_due(transaction, now + wait);
}

void SaEngine::expire(SaTransaction& transaction, Millis now)
{
    const SaRequest& request = transaction.request_;
    const bool went_unanswered = transaction.is_in_window_;
    const bool is_held = request.for_caller && transaction.queue_link_.is_linked();
    if (went_unanswered)
        shrink_window();
    leave_window(transaction);
    const bool sends_now =
        is_held ? outstanding_for_callers_ < window_ : went_unanswered && !request.backs_off && !request.send_only_once;
    if (transaction.send_error_ || now >= transaction.deadline_)
        finish(transaction, {transaction.send_error_ ? transaction.send_error_ : -ETIMEDOUT});
    else if (sends_now)
        send(transaction, now);
    else if (is_held && !transaction.was_sent() && !can_wait_longer(transaction, now))
        finish(transaction, {-EAGAIN});
    else if (transaction.was_sent() && request.send_only_once)
        set_due(transaction, transaction.deadline_);
    else
        wait_for_turn(transaction, now);
}

void SaEngine::retry_later(SaTransaction& transaction, Millis now)
{
    const Millis pause = doubled(min_try, transaction.times_sent_ - 1, max_try);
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
    if (!std::exchange(transaction.is_in_window_, false))
        return;
    --outstanding_;
    outstanding_for_callers_ -= transaction.request_.for_caller;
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
