#include "ibacm/resolver.hpp"

#include "base/thread_guards.hpp"
#include "ibacm/interfaces.hpp"
#include "ibacm/log.hpp"

#include <thread>

namespace sacache::ibacm {
namespace {

// The kernel, and clients that want no delay, can ask faster than the SA answers.
constexpr std::size_t max_lookups = 16'384;
constexpr Millis hosts_check_interval = 1'000;
constexpr std::chrono::milliseconds pause_after_exception{100};

} // namespace

Resolver& Resolver::instance()
{
    // Never destroyed, since its thread works until ibacm ends.
    static Resolver& resolver = *new Resolver;
    return resolver;
}

Resolver::Resolver() : options_(read_options(acm_get_opts_file())), hosts_file_(options_.hosts_file)
{
    if (!wakeup_.open())
        throw std::system_error(errno, std::generic_category(), "cannot make a socket");
    refresh_hosts();
    // That also keeps SIGPIPE from ending ibacm when a client has gone.
    const SignalsBlocked blocked;
    std::thread([this] { run(); }).detach();
}

Port& Resolver::open_port(const PortState& state)
{
    const std::lock_guard lock(mutex_);
    return ports_.emplace_back(state, static_cast<Forwarder::Listener&>(*this));
}

// ibacm has closed its endpoints.
void Resolver::close_port(Port& port)
{
    const std::lock_guard lock(mutex_);
    ports_.remove_if([gone = &port](const Port& each) { return &each == gone; });
    wakeup_.set();
}

Endpoint& Resolver::open_endpoint(Port& port, const acm_endpoint& handle)
{
    const std::lock_guard lock(mutex_);
    return endpoints_.emplace_back(Endpoint{port, &handle, PKey{handle.pkey}});
}

void Resolver::close_endpoint(Endpoint& endpoint)
{
    const std::lock_guard lock(mutex_);
    for (auto& [ticket, lookup] : lookups_)
        if (lookup.is_on(endpoint))
            lookup.cancel(ACM_STATUS_ENOTCONN);
    addresses_.remove_all_of(endpoint);
    endpoints_.remove_if([gone = &endpoint](const Endpoint& each) { return &each == gone; });
    std::erase_if(lookups_, [](const auto& each) { return each.second.is_done(); });
}

LocalAddress& Resolver::add_address(Endpoint& endpoint, const Address& address)
{
    const auto ip = address.ip();
    const LocalAddress local{endpoint, address, ip ? interface_with(*ip) : 0};
    const std::lock_guard lock(mutex_);
    return addresses_.add_local(local);
}

void Resolver::remove_address(LocalAddress& address)
{
    const std::lock_guard lock(mutex_);
    addresses_.remove_local(address);
}

void Resolver::resolve(const LocalAddress& source, const Request& request) noexcept
{
    const std::lock_guard lock(mutex_);
    Lookup lookup(request, source, addresses_, options_);
    if (lookup.answer_at_once())
        return;
    if (lookups_.size() >= max_lookups)
        return lookup.cancel(ACM_STATUS_ENOMEM);
    while (lookups_.contains(++last_ticket_)) {
    }
    try {
        lookups_.emplace(last_ticket_, lookup).first->second.begin(last_ticket_, sa_responded);
    } catch (const std::bad_alloc&) {
        return lookup.cancel(ACM_STATUS_ENOMEM);
    }
    wants_hosts_check_ = wants_hosts_check_ || lookup.lacks_gid();
    wakeup_.set();
}

std::array<std::uint64_t, ACM_MAX_COUNTER> Resolver::counters_of(const Endpoint& endpoint)
{
    const std::lock_guard lock(mutex_);
    return endpoint.counters;
}

// The lookup may have ended meanwhile, with its endpoint or by its deadline.
// NOLINTNEXTLINE(bugprone-exception-escape): only the first instance() can throw, and open_device made that call.
void Resolver::sa_responded(acm_sa_mad* mad) noexcept
{
    const std::unique_ptr<acm_sa_mad, void (*)(acm_sa_mad*)> owner(mad, acm_free_sa_mad);
    Resolver& self = instance();
    const std::lock_guard lock(self.mutex_);
    const auto found = self.lookups_.find(reinterpret_cast<std::uintptr_t>(mad->context));
    if (found == self.lookups_.end())
        return;
    if (mad->umad.status == 0)
        found->second.got_response(MadView(mad->sa_mad));
    else
        found->second.got_no_response();
    self.wakeup_.set();
}

void Resolver::answered(Forwarded& request, const Message& reply)
{
    auto& lookup = static_cast<Lookup&>(request);
    if (reply.type == MessageType::answer && reply.body.size() >= sizeof(Arrival) + sa_header_size)
        lookup.got_response(MadView(reply.body.subspan(sizeof(Arrival))));
    else
        lookup.agent_failed();
}

void Resolver::abandoned(Forwarded& request, bool /*sent*/)
{
    static_cast<Lookup&>(request).agent_failed();
}

void Resolver::timed_out(Forwarded& request)
{
    static_cast<Lookup&>(request).got_no_response();
}

void Resolver::run() noexcept
{
    pthread_setname_np(pthread_self(), "sacache");
    while (true) {
        try {
            work();
            wait();
        } catch (const std::exception& error) {
            log_line("trying again", error.what());
            std::this_thread::sleep_for(pause_after_exception);
        }
    }
}

void Resolver::work()
{
    std::unique_lock lock(mutex_);
    wakeup_.clear();
    if (std::exchange(wants_hosts_check_, false) || precise_now() >= next_hosts_check_) {
        lock.unlock();
        refresh_hosts();
        lock.lock();
    }

    addresses_.read_neighbours([this](const NeighbourTable::Event& event) {
        if (!event.is_incomplete)
            for (auto& [ticket, lookup] : lookups_)
                lookup.neighbour_settled(event.neighbour);
    });
    for (Port& port : ports_) {
        port.programs.forwarder.pump();
        port.kernel.forwarder.pump();
    }
    const Millis now = precise_now();
    for (auto& [ticket, lookup] : lookups_)
        if (!(wants_hosts_check_ && lookup.lacks_gid()))
            lookup.advance(now);
    std::erase_if(lookups_, [](const auto& each) { return each.second.is_done(); });
}

void Resolver::wait()
{
    Millis wake_at = next_hosts_check_;
    {
        const std::lock_guard lock(mutex_);
        polled_ = {{wakeup_.fd(), POLLIN, 0}, {addresses_.neighbours_fd(), POLLIN, 0}};
        for (const Port& port : ports_)
            for (const Forwarder::Plan& plan : {port.programs.forwarder.plan(), port.kernel.forwarder.plan()}) {
                polled_.push_back(plan.socket);
                wake_at = std::min(wake_at, plan.wake_at);
            }
        for (const auto& [ticket, lookup] : lookups_)
            wake_at = std::min(wake_at, lookup.due());
    }
    const timespec timeout = to_timespec(wake_at - precise_now());
    ppoll(polled_.data(), polled_.size(), &timeout, nullptr);
}

// Without the lock, because the file may be large or on a slow server.
void Resolver::refresh_hosts()
{
    next_hosts_check_ = precise_now() + hosts_check_interval;
    if (auto hosts = hosts_file_.read_if_changed()) {
        const std::lock_guard lock(mutex_);
        addresses_.swap_hosts(*hosts);
    }
}

} // namespace sacache::ibacm
