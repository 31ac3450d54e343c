#include "api/session.hpp"

namespace sacache {
namespace {

// Enough to keep the SA busy, and far below what the agent allows one user.
constexpr std::size_t most_forwarded = 128;
// In case the program has closed the helper's bell.
constexpr Millis longest_sleep = 1'000;

} // namespace

Session::Session(const PortState& port, Origin origin, Mode mode)
    : client_(port, origin, mode), forwarder_(client_, *this), wire_(port, *this)
{
}

Session::~Session()
{
    bool dismissed = false;
    if (const Held held(lock_); held) {
        closing_ = true;
        cancel_all();
        dismissed = helper_.dismiss();
        helper_bell_.ring();
    }
    if (dismissed)
        helper_.join();
    for (const timespec moment = to_timespec(1); visits_ != 0;)
        nanosleep(&moment, nullptr);
}

int Session::start(Request& request, Way way)
{
    if (closing_)
        return -ECANCELED;
    if (!start_helper())
        return -EAGAIN;
    requests_.insert(request);
    if (way == Way::agent) {
        waiting_.insert(request);
        forward_waiting();
    } else {
        use_wire(request);
    }
    wake_helper();
    return 0;
}

void Session::use_wire(Request& request)
{
    client_.count_passed();
    wire_.add(request);
}

void Session::forward_waiting()
{
    const Millis now = precise_now();
    while (!waiting_.empty() && (forwarded_ < most_forwarded || waiting_.begin()->due <= now)) {
        Request& request = *waiting_.begin();
        waiting_.erase(waiting_.begin());
        const PortState& port = client_.port();
        request.submission.address = port.address_of_sa(port.default_route()).value_or(ib_mad_addr_t{});
        request.budget_from(now);
        if (request.due <= now)
            ended(request, {-ETIMEDOUT});
        else if (forwarder_.submit(request))
            ++forwarded_;
        else
            use_wire(request);
    }
}

void Session::answered(Forwarded& request, const Message& reply)
{
    if (reply.type != MessageType::answer || reply.body.size() < sizeof(Arrival) + sa_header_size)
        return abandoned(request, true);
    --forwarded_;
    ended(static_cast<Request&>(request), {0, MadView(reply.body.subspan(sizeof(Arrival)))});
}

void Session::abandoned(Forwarded& request, bool /*sent*/)
{
    --forwarded_;
    use_wire(static_cast<Request&>(request));
}

void Session::timed_out(Forwarded& request)
{
    --forwarded_;
    ended(static_cast<Request&>(request), {-ETIMEDOUT});
}

void Session::ended(Request& request, const Reply& reply)
{
    requests_.erase(requests_.iterator_to(request));
    request.end(request, *this, reply);
}

void Session::cancel_all()
{
    waiting_.clear();
    wire_.clear();
    forwarded_ = 0;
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
    helper_bell_.close();
    visits_ = 0;
    // Before and after, so that the parent's descriptor does not hear of what is cancelled here.
    events_.after_fork_in_child();
    cancel_all();
    events_.after_fork_in_child();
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
    else if (!helper_bell_.ringing())
        helper_bell_.ring();
}

void Session::help()
{
    std::array<pollfd, 3> fds{};
    Millis wake_at = forever;
    if (const Held held(lock_); held) {
        helper_bell_.silence();
        if (!forwarder_.is_idle())
            forwarder_.pump();
        forward_waiting();
        wire_.pump();

        helper_rests_ = requests_.empty();
        if (!helper_rests_) {
            const bool has_bell = helper_bell_.is_open() || helper_bell_.open();
            const Forwarder::Plan agent = forwarder_.is_idle() ? Forwarder::Plan{} : forwarder_.plan();
            const Forwarder::Plan wire = wire_.plan();
            fds = {agent.socket, wire.socket, {helper_bell_.fd(), POLLIN, 0}};
            wake_at = std::min({agent.wake_at, wire.wake_at, waiting_.empty() ? forever : waiting_.begin()->due,
                                precise_now() + (has_bell ? longest_sleep : 1)});
        }
    }
    if (wake_at == forever)
        return helper_.rest();
    const timespec timeout = to_timespec(wake_at - precise_now());
    ppoll(fds.data(), fds.size(), &timeout, nullptr);
}

} // namespace sacache
