#include "api/session.hpp"

namespace sacache {
namespace {

// Enough to keep the SA busy, and far below what the agent allows one user.
constexpr std::size_t max_at_agent = 128;
// In case the program has closed the helper's bell.
constexpr Millis max_sleep = 1'000;

} // namespace

Session::Session(const PortState& port, Origin origin, Mode mode)
    : client_(port, origin, mode), forwarder_(client_, *this),
      wire_(port, *this), hello_{.port = port.guid, .origin = origin}
{
    copy_text(hello_.program, program_invocation_short_name);
}

Session::~Session()
{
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
    for (const timespec moment = to_timespec(1); visits_ != 0;)
        nanosleep(&moment, nullptr);
}

int Session::start(Request& request, Request::Way way)
{
    if (closing_)
        return -ECANCELED;
    if (!start_helper())
        return -EAGAIN;
    requests_.insert(request);
    if (way == Request::Way::agent && request.type == MessageType::query) {
        waiting_.insert(request);
        forward_waiting();
    } else {
        send(request, way);
    }
    wake_helper();
    return 0;
}

void Session::send(Request& request, Request::Way way)
{
    if (way == Request::Way::agent) {
        forward(request);
    } else if (way == Request::Way::wire) {
        ++counts_.passed;
        client_.count_passed();
        wire_.add(request);
    }
}

void Session::forward(Request& request)
{
    const PortState& port = client_.port();
    request.submission.address = port.address_of_sa(port.default_route()).value_or(ib_mad_addr_t{});
    request.budget_from(precise_now());
    if (!forwarder_.submit(request))
        return send(request, request.redirect(*this, nullptr, false));
    ++at_agent_;
    ++counts_.forwarded;
}

void Session::forward_waiting()
{
    const Millis now = precise_now();
    while (!waiting_.empty() && (at_agent_ < max_at_agent || waiting_.begin()->due <= now)) {
        Request& request = *waiting_.begin();
        waiting_.erase(waiting_.begin());
        if (request.due <= now)
            ended(request, {-ETIMEDOUT});
        else
            forward(request);
    }
}

void Session::answered(Forwarded& forwarded, const Message& reply)
{
    auto& request = static_cast<Request&>(forwarded);
    --at_agent_;
    if (reply.type == MessageType::answer && reply.body.size() >= sizeof(Arrival) + sa_header_size)
        ended(request, {0, MadView(reply.body.subspan(sizeof(Arrival)))});
    else
        send(request, request.redirect(*this, &reply, true));
}

void Session::abandoned(Forwarded& forwarded, bool sent)
{
    auto& request = static_cast<Request&>(forwarded);
    --at_agent_;
    send(request, request.redirect(*this, nullptr, sent));
}

void Session::timed_out(Forwarded& request)
{
    --at_agent_;
    ended(static_cast<Request&>(request), {-ETIMEDOUT});
}

void Session::told(const Message& message)
{
    if (message.type == MessageType::dropped)
        watches_.dropped(message.body);
}

void Session::ended(Request& request, const Reply& reply)
{
    requests_.erase(requests_.iterator_to(request));
    request.turn.reset();
    request.end(*this, reply);
}

void Session::cancel_all()
{
    waiting_.clear();
    wire_.clear();
    at_agent_ = 0;
    while (!requests_.empty()) {
        Request& request = *requests_.begin();
        if (request.id_link.is_linked())
            forwarder_.withdraw(request);
        ended(request, {-ECANCELED});
    }
}

void Session::after_fork_in_child()
{
    helper_.after_fork_in_child();
    helper_rests_ = false;
    helper_wakeup_.close();
    visits_ = 0;
    counts_ = {};
    // Before and after, so that the parent's descriptor does not hear of what is cancelled here.
    events_.after_fork_in_child();
    cancel_all();
    events_.after_fork_in_child();
    watches_.clear();
    wire_.after_fork_in_child();
    forwarder_.after_fork_in_child();
    client_.after_fork_in_child();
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
        const auto listens = [&] { return !forwarder_.is_idle() || !watches_.empty(); };
        if (listens())
            forwarder_.pump();
        watches_.pump();
        forward_waiting();
        wire_.pump();
        helper_wakeup_.clear();

        helper_rests_ = requests_.empty() && watches_.empty();
        if (!helper_rests_) {
            const bool has_wakeup = helper_wakeup_.is_open() || helper_wakeup_.open();
            const Forwarder::Plan agent = listens() ? forwarder_.plan() : Forwarder::Plan{};
            const Forwarder::Plan wire = wire_.plan();
            fds = {agent.socket, wire.socket, {helper_wakeup_.fd(), POLLIN, 0}};
            wake_at = std::min({agent.wake_at, wire.wake_at, watches_.wake_at(),
                                waiting_.empty() ? forever : waiting_.begin()->due,
                                precise_now() + (has_wakeup ? max_sleep : 1)});
        }
    }
    if (wake_at == forever)
        return helper_.rest();
    const timespec timeout = to_timespec(wake_at - precise_now());
    ppoll(fds.data(), fds.size(), &timeout, nullptr);
}

} // namespace sacache
