#include "cm/session.hpp"

#include "base/poll.hpp"
#include "base/trace.hpp"

#include <memory>
#include <new>

namespace sacache::cm {
namespace {

// It may have to start first.
constexpr Millis agent_timeout = 10'000;
constexpr Millis rejoin_pause = 500;
constexpr Millis max_pause = 2;
constexpr Millis max_flush = 1'000;
constexpr std::size_t max_queued = 1 << 16;
constexpr int messages_in_a_step = 256;

template <class Container>
void delete_all(Container& container)
{
    container.clear_and_dispose([](auto* item) { delete item; });
}

} // namespace

Session::~Session()
{
    bool dismissed = false;
    {
        const Locked locked(mutex_);
        dismissed = thread_.dismiss();
        wakeup_.set();
    }
    if (dismissed)
        thread_.join();
    leave();
    delete_all(timers_);
}

void Session::close_descriptors()
{
    link_.close();
    wakeup_.close();
}

void Session::prepare_registration()
{
    const Locked locked(mutex_);
    prepared_ = join();
}

CmResult Session::take_registration(int agent_id)
{
    const Locked locked(mutex_);
    const std::optional<CmResult> prepared = std::exchange(prepared_, {});
    const CmResult result = !start_thread() ? -ENOMEM : prepared ? *prepared : join();
    if (result == 0)
        agent_id_ = agent_id;
    return result;
}

void Session::unregistered(int agent_id)
{
    const Locked locked(mutex_);
    for (auto next = timers_.begin(); next != timers_.end();)
        if (Timed& timed = *next++; static_cast<int>(timed.header.agent_id) == agent_id)
            timers_.erase_and_dispose(timers_.iterator_to(timed), [](Timed* item) { delete item; });
    if (agent_id == agent_id_) {
        agent_id_ = -1;
        must_leave_ = true;
        wakeup_.set();
    }
}

void Session::finish_unregistration()
{
    const Locked locked(mutex_);
    if (must_leave_)
        leave();
}

int Session::listen(const CmPattern& pattern)
{
    const Locked locked(mutex_);
    // Even without a registration, since ib_cm is the likeliest reason that there is none.
    CmResult result = join();
    if (agent_id_ < 0) {
        leave();
        return result != 0 ? result : -ENOTCONN;
    }
    if (result != 0)
        return result;
    auto* listen = start_thread() ? new (std::nothrow) Listen : nullptr;
    if (!listen)
        return -ENOMEM;
    listen->listen = {last_handle_ = last_handle_ % INT32_MAX + 1, pattern};
    result = ask(MessageType::cm_listen, bytes_of(listen->listen));
    if (result != 0) {
        delete listen;
        return result;
    }
    listens_.push_back(*listen);
    return last_handle_;
}

CmResult Session::unlisten(int handle)
{
    const Locked locked(mutex_);
    const auto found = std::ranges::find_if(listens_, [&](const Listen& each) { return each.listen.handle == handle; });
    if (found == listens_.end())
        return -ENOENT;
    listens_.erase_and_dispose(found, [](Listen* item) { delete item; });
    // An agent that does not answer is hung up on, which ends the listen too.
    ask(MessageType::cm_unlisten, bytes_of(handle));
    return 0;
}

bool Session::send(const sacache_mad& mad)
{
    const Locked locked(mutex_);
    if (agent_id_ < 0 || !start_thread())
        return false;
    const auto message = CmMad::from({static_cast<const std::uint8_t*>(mad.data), mad.length});
    if (mad.header->timeout_ms != 0) {
        auto* timed = new (std::nothrow) Timed;
        if (!timed)
            return false;
        store(&timed->header, *mad.header);
        timed->mad_header = load<umad_hdr>(mad.data);
        timed->mad = message;
        timed->retries_left = mad.header->retries;
        timed->due = precise_now() + mad.header->timeout_ms + 1;
        timers_.insert(*timed);
        wakeup_.set();
    }
    if (message)
        transmit({mad.header->addr, *message});
    return true;
}

bool Session::start_thread()
{
    return thread_.is_running() ||
           (wakeup_.open() && thread_.start([](void* self) { static_cast<Session*>(self)->step(); }, this));
}

AgentLink::Reach Session::connect()
{
    using Reach = AgentLink::Reach;
    rejoin_at_ = precise_now() + rejoin_pause;
    const Reach reach = link_.connect(RunDirectory(), true);
    return reach != Reach::connected || link_.say_hello(Guid{port_.port_guid}) ? reach : Reach::unavailable;
}

// Waits briefly without the mutex. The thread may read what we wait for meanwhile.
void Session::pause(short events, Millis deadline)
{
    const Wait wait{{link_.fd(), events, 0}, std::min(deadline, precise_now() + max_pause)};
    pthread_mutex_unlock(&mutex_);
    poll_until(wait);
    pthread_mutex_lock(&mutex_);
}

CmResult Session::join()
{
    if (must_leave_)
        leave();
    if (link_.is_connected())
        return 0;
    const Millis deadline = precise_now() + agent_timeout;
    while (!link_.is_connected() && connect() == AgentLink::Reach::soon && precise_now() < deadline)
        pause(0, deadline);
    const CmResult result = ask(MessageType::cm_claim, {});
    if (result == 0)
        repeat_listens();
    else
        link_.close();
    return result;
}

// For the thread, which waits for no reply, because the program's sends would wait with it.
bool Session::rejoin()
{
    if (connect() != AgentLink::Reach::connected || !link_.send_until({MessageType::cm_claim}, 0))
        return false;
    repeat_listens();
    return true;
}

void Session::repeat_listens()
{
    const Millis deadline = precise_now() + max_flush;
    for (const Listen& each : listens_)
        link_.send_until({MessageType::cm_listen, 0, bytes_of(each.listen)}, deadline);
}

void Session::leave()
{
    must_leave_ = false;
    // On the wire these would have left by now.
    const Millis deadline = precise_now() + max_flush;
    for (const Queued& each : unsent_)
        link_.send_until({MessageType::cm_mad, 0, bytes_of(each.delivery)}, deadline);
    // Or a request could still be routed to a listen that has ended, and the same listen be refused as taken.
    link_.part(deadline);
    delete_all(listens_);
    delete_all(arrived_);
    delete_all(unsent_);
    wakeup_.set();
}

CmResult Session::ask(MessageType type, Bytes body)
{
    const Millis deadline = precise_now() + agent_timeout;
    ++last_request_;
    reply_.reset();
    for (bool is_sent = false; link_.is_connected() && precise_now() < deadline;) {
        is_sent = is_sent || link_.send({type, last_request_, body}) == Transfer::done;
        receive();
        if (!reply_)
            pause(is_sent ? POLLIN : POLLIN | POLLOUT, deadline);
        if (reply_)
            break;
    }
    wakeup_.set();
    if (!reply_)
        link_.close();
    return reply_.value_or(-ECONNREFUSED);
}

void Session::receive()
{
    Message message;
    for (int i = 0; i < messages_in_a_step && link_.is_connected() && link_.receive(message) == Transfer::done; ++i) {
        CmResult result = 0;
        if (message.type == MessageType::cm_mad) {
            std::unique_ptr<Queued> queued(new (std::nothrow) Queued);
            if (queued && decode(message.body, queued->delivery))
                arrived_.push_back(*queued.release());
        } else if (message.type == MessageType::refused || !decode(message.body, result)) {
            continue;
        } else if (message.id != 0 && message.id == last_request_) {
            reply_ = result;
        } else if (result != 0) {
            trace("the new agent refuses the CM class or a listen: %s", std::strerror(-result));
            if (message.type == MessageType::cm_claim)
                link_.close();
        }
    }
}

void Session::transmit(const CmDelivery& delivery)
{
    auto* queued = unsent_.size() < max_queued ? new (std::nothrow) Queued : nullptr;
    if (!queued)
        return;
    queued->delivery = delivery;
    unsent_.push_back(*queued);
    send_unsent();
    if (!unsent_.empty())
        wakeup_.set();
}

void Session::send_unsent()
{
    if (unsent_.empty() || !link_.is_connected())
        return;
    while (!unsent_.empty() &&
           link_.send({MessageType::cm_mad, 0, bytes_of(unsent_.front().delivery)}) == Transfer::done)
        unsent_.pop_front_and_dispose([](Queued* item) { delete item; });
}

// Returns when the next one is due.
Millis Session::run_timers(Timers& expired)
{
    const Millis now = precise_now();
    while (!timers_.empty() && timers_.begin()->due <= now) {
        Timed& timed = *timers_.begin();
        timers_.erase(timers_.begin());
        if (timed.retries_left == 0) {
            expired.insert(timed);
            continue;
        }
        --timed.retries_left;
        timed.due = now + timed.header.timeout_ms;
        timers_.insert(timed);
        if (timed.mad)
            transmit({timed.header.addr, *timed.mad});
    }
    return timers_.empty() ? forever : timers_.begin()->due;
}

void Session::step()
{
    Queue arrived;
    Timers expired;
    pollfd watched[2] = {};
    Millis wake_at = forever;
    int agent_id = -1;
    {
        const Locked locked(mutex_);
        if (!thread_.is_running())
            return;
        if (must_leave_)
            leave();
        agent_id = agent_id_;
        // What could not be sent while there was no agent is lost, like any MAD.
        if (agent_id >= 0 && !link_.is_connected() && precise_now() >= rejoin_at_ && !rejoin())
            delete_all(unsent_);
        wake_at = run_timers(expired);
        send_unsent();
        receive();
        arrived.swap(arrived_);

        if (agent_id >= 0 && link_.fd() < 0)
            wake_at = std::min(wake_at, rejoin_at_);
        wakeup_.clear();
        if (!wakeup_.is_open() && !wakeup_.open())
            wake_at = std::min(wake_at, precise_now() + rejoin_pause);
        watched[0] = {wakeup_.fd(), POLLIN};
        watched[1] = {link_.fd(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT)};
    }

    for (const Queued& each : arrived) {
        const ib_user_mad_t header{.agent_id = static_cast<std::uint32_t>(agent_id), .addr = each.delivery.address};
        const sacache_mad mad{&header, each.delivery.mad.bytes().data(), mad_size};
        port_.inject(&port_, &mad);
    }
    for (const Timed& each : expired) {
        const sacache_mad mad{&each.header, &each.mad_header, sizeof each.mad_header};
        port_.time_out(&port_, &mad);
    }
    delete_all(arrived);
    delete_all(expired);

    poll_until(watched, wake_at);
}

} // namespace sacache::cm
