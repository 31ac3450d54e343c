#include "api/session.hpp"

namespace sacache {
namespace {

// Enough to keep the SA busy, and far below what the agent allows one user.
constexpr std::size_t max_at_agent = 128;
// In case the program has closed the helper's wakeup descriptor.
constexpr Millis max_sleep = 1'000;

int outcome_of(const SaReply& reply)
{
    if (!reply.is_answered())
        return reply.error;
    if (reply.mad.is_busy())
        return -EBUSY;
    if (reply.mad.status() == sa_status(UMAD_SA_STATUS_NO_RECORDS))
        return -ENXIO;
    return reply.mad.status() == 0 ? 0 : -EREMOTEIO;
}

} // namespace

int ApiRequest::transmit(const SaRequest& request, Millis timeout)
{
    const int error = session->wire().transmit(request, timeout);
    turn.reset();
    return error;
}

void ApiRequest::on_end(const SaReply& reply)
{
    session_link.unlink();
    waiting_link.unlink();
    end(outcome_of(reply), reply.mad);
}

Session::Session(const PortState& port, Origin origin, Mode mode)
    : Resolver(port, origin, mode), wire_(port), guid_(port.guid), origin_(origin)
{
    register_for_fork();
}

Session::~Session()
{
    unregister_for_fork();
    bool dismissed = false;
    if (const LockGuard held(lock_); held) {
        closing_ = true;
        cancel_all();
        watches_.clear();
        dismissed = helper_.dismiss();
        helper_wakeup_.set();
    }
    if (dismissed)
        helper_.join();
    for (const timespec pause = to_timespec(1); visits_ != 0;)
        nanosleep(&pause, nullptr);
}

int Session::start(ApiRequest& request, Way way)
{
    if (closing_)
        return -ECANCELED;
    if (!start_helper())
        return -EAGAIN;
    request.session = this;
    requests_.insert(request);
    if (way == Way::agent && !request.change) {
        waiting_.insert(request);
        submit_waiting();
    } else {
        request.start(*this, wire_.engine(), way);
    }
    wake_helper();
    return 0;
}

void Session::submit_waiting()
{
    const Millis now = precise_now();
    while (!waiting_.empty() && (forwarder().size() < max_at_agent || waiting_.begin()->due <= now)) {
        ApiRequest& request = *waiting_.begin();
        request.waiting_link.unlink();
        request.due <= now ? request.finish({-ETIMEDOUT}) : request.start(*this, wire_.engine(), Way::agent);
    }
}

void Session::told(const Message& message)
{
    if (message.type == MessageType::dropped)
        watches_.dropped(message.body);
}

void Session::cancel_all()
{
    while (!requests_.empty()) {
        ApiRequest& request = *requests_.begin();
        request.cancel();
        request.finish({-ECANCELED});
    }
}

void Session::after_fork_in_child()
{
    helper_.after_fork_in_child();
    helper_rests_ = false;
    helper_wakeup_.close();
    visits_ = 0;
    hits_ = 0;
    // Before and after, so that the parent's descriptor does not hear of what is cancelled here.
    events_.after_fork_in_child();
    cancel_all();
    events_.after_fork_in_child();
    watches_.clear();
    wire_.after_fork_in_child();
    reset_after_fork();
}

bool Session::start_helper()
{
    return helper_.start([](void* session) { static_cast<Session*>(session)->help(); }, this);
}

void Session::wake_helper()
{
    if (std::exchange(helper_rests_, false))
        helper_.wake();
    else
        helper_wakeup_.set();
}

void Session::help()
{
    std::array<pollfd, 3> fds{};
    Millis wake_at = forever;
    if (const LockGuard held(lock_); held) {
        const auto listens = [&] { return !forwarder().is_idle() || !watches_.empty(); };
        if (listens())
            forwarder().pump();
        watches_.pump();
        submit_waiting();
        wire_.pump();
        helper_wakeup_.clear();

        helper_rests_ = requests_.empty() && watches_.empty();
        if (!helper_rests_) {
            const bool has_wakeup = helper_wakeup_.is_open() || helper_wakeup_.open();
            const Wait agent = listens() ? forwarder().wait() : Wait{};
            const Wait wire = wire_.wait();
            fds = {agent.descriptor, wire.descriptor, {helper_wakeup_.fd(), POLLIN, 0}};
            wake_at = std::min({agent.until, wire.until, watches_.wake_at(),
                                waiting_.empty() ? forever : waiting_.begin()->due,
                                precise_now() + (has_wakeup ? max_sleep : 1)});
        }
    }
    if (wake_at == forever)
        return helper_.rest();
    poll_until(fds, wake_at);
}

} // namespace sacache
