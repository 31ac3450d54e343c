#include "rdmacm/miss_queue.hpp"

#include <new>

namespace sacache {

Miss::Miss(MissQueue& queue, IdState* state) : queue_(queue), state_(state)
{
    if (state_)
        state_->miss = this;
}

Miss::~Miss()
{
    if (state_)
        state_->miss = nullptr;
}

void Miss::use_wire()
{
    queue_.resolver_.count_passed(
        {MadView(submission.mad), queue_.resolver_.client().port().default_route(), 0, LogEntry::given_back});
    queue_.end(*this);
}

void Miss::on_end(const SaReply& reply)
{
    // The kernel reports every status of the SA, BUSY too, as EINVAL.
    if (!reply.is_answered())
        result_.error = ETIMEDOUT;
    else if (reply.mad.status() != 0)
        result_.error = EINVAL;
    else
        result_.path = reply.mad.record<ibv_path_record>();
    queue_.end(*this);
}

Miss* MissQueue::submit(const Submission& submission, IdState* state)
{
    std::unique_ptr<Miss> miss(new (std::nothrow) Miss(*this, state));
    if (!miss)
        return nullptr;
    miss->submission = submission;
    pending_.push_back(*miss);
    if (resolver_.submit(*miss) == Resolver::Way::wire)
        return nullptr;
    wake();
    return miss.release();
}

void MissQueue::cancel(Miss& miss)
{
    miss.queue_.wake();
    delete &miss;
}

void MissQueue::wake()
{
    if (is_polling_)
        wakeup_.set();
}

void MissQueue::after_fork_in_child()
{
    pending_.splice(pending_.end(), ended_);
    pending_.clear_and_dispose(std::default_delete<Miss>());
    wakeup_.close();
    is_polling_ = false;
    helper.after_fork_in_child();
    started_by.reset();
}

std::optional<MissQueue::Ended> MissQueue::next()
{
    // In case the program has closed the wakeup descriptor.
    constexpr Millis max_sleep = 1'000;
    for (;;) {
        std::array<pollfd, 2> fds{};
        Millis wake_at = 0;
        {
            const LockGuard held(lock_);
            is_polling_ = false;
            wakeup_.clear();
            if (auto ended = take_ended())
                return ended;
            if (!pending_.empty())
                resolver_.forwarder().pump();
            if (auto ended = take_ended())
                return ended;
            if (pending_.empty() && ended_.empty()) {
                helper.dismiss();
                wakeup_.close();
                return {};
            }

            const bool has_wakeup = wakeup_.is_open() || wakeup_.open();
            const Wait agent = pending_.empty() ? Wait{} : resolver_.forwarder().wait();
            fds = {agent.descriptor, {wakeup_.fd(), POLLIN, 0}};
            wake_at = std::min(agent.until, precise_now() + (has_wakeup ? max_sleep : 1));
            is_polling_ = true;
        }
        poll_until(fds, wake_at);
    }
}

void MissQueue::end(Miss& miss)
{
    miss.unlink();
    ended_.push_back(miss);
    wake();
}

std::optional<MissQueue::Ended> MissQueue::take_ended()
{
    const auto found = std::find_if(ended_.begin(), ended_.end(),
                                    [](const Miss& miss) { return !miss.state_ || !miss.state_->is_migrating; });
    if (found == ended_.end())
        return {};
    const std::unique_ptr<Miss> miss(&*found);
    if (!miss->state_)
        return Ended{.result = miss->result_};
    ++miss->state_->deliveries;
    return Ended{miss->state_, miss->state_->timeout_ms, miss->result_};
}

} // namespace sacache
