#include "ibacm/lookups.hpp"

#include "base/thread_guards.hpp"
#include "ibacm/interfaces.hpp"
#include "ibacm/log.hpp"

#include <functional>
#include <thread>

namespace sacache::ibacm {
namespace {

// The kernel, and clients that want no delay, can ask faster than the SA answers.
constexpr std::size_t max_lookups = 16'384;
constexpr Millis hosts_check_interval = 1'000;
constexpr std::chrono::milliseconds pause_after_exception{100};

} // namespace

Lookups& Lookups::instance()
{
    // Never destroyed, since its thread works until ibacm ends.
    static Lookups& lookups = *new Lookups;
    return lookups;
}

Lookups::Lookups() : options_(read_options(acm_get_opts_file())), hosts_file_(options_.hosts_file)
{
    if (!wakeup_.open())
        throw std::system_error(errno, std::generic_category(), "cannot make a socket");
    refresh_hosts();
    // That also keeps SIGPIPE from ending ibacm when a client has gone.
    const SignalsBlocked blocked;
    std::thread([this] { run(); }).detach();
}

Port& Lookups::open_port(const PortState& state)
{
    const std::lock_guard lock(mutex_);
    return ports_.emplace_back(state);
}

// ibacm has closed its endpoints.
void Lookups::close_port(Port& port)
{
    const std::lock_guard lock(mutex_);
    ports_.remove_if([gone = &port](const Port& each) { return &each == gone; });
    wakeup_.set();
}

Endpoint& Lookups::open_endpoint(Port& port, const acm_endpoint& handle)
{
    const std::lock_guard lock(mutex_);
    return endpoints_.emplace_back(Endpoint{port, &handle, PKey{handle.pkey}});
}

void Lookups::close_endpoint(Endpoint& endpoint)
{
    const std::lock_guard lock(mutex_);
    for (Lookup& lookup : lookups_)
        if (lookup.is_on(endpoint))
            lookup.cancel(ACM_STATUS_ENOTCONN);
    addresses_.remove_all_of(endpoint);
    endpoints_.remove_if([gone = &endpoint](const Endpoint& each) { return &each == gone; });
    lookups_.remove_if(std::mem_fn(&Lookup::is_done));
}

LocalAddress& Lookups::add_address(Endpoint& endpoint, const Address& address)
{
    const auto ip = address.ip();
    const LocalAddress local{endpoint, address, ip ? interface_with(*ip) : 0};
    const std::lock_guard lock(mutex_);
    return addresses_.add_local(local);
}

void Lookups::remove_address(LocalAddress& address)
{
    const std::lock_guard lock(mutex_);
    addresses_.remove_local(address);
}

void Lookups::resolve(const LocalAddress& source, const Request& request) noexcept
{
    const std::lock_guard lock(mutex_);
    Lookup lookup(request, source, addresses_, options_);
    if (lookup.answer_at_once())
        return;
    if (lookups_.size() >= max_lookups)
        return lookup.cancel(ACM_STATUS_ENOMEM);
    try {
        wants_hosts_check_ = wants_hosts_check_ || lookup.lacks_gid();
        lookups_.emplace_back(std::move(lookup)).begin(sa_responded);
    } catch (const std::bad_alloc&) {
        // NOLINTNEXTLINE(bugprone-use-after-move): it is moved only once its place has been allocated.
        return lookup.cancel(ACM_STATUS_ENOMEM);
    }
    wakeup_.set();
}

std::array<std::uint64_t, ACM_MAX_COUNTER> Lookups::counters_of(const Endpoint& endpoint)
{
    const std::lock_guard lock(mutex_);
    return endpoint.counters;
}

// The lookup may have ended meanwhile, with its endpoint or by its deadline.
// NOLINTNEXTLINE(bugprone-exception-escape): only the first instance() can throw, and open_device made that call.
void Lookups::sa_responded(acm_sa_mad* mad) noexcept
{
    const std::unique_ptr<acm_sa_mad, void (*)(acm_sa_mad*)> owner(mad, acm_free_sa_mad);
    Lookups& self = instance();
    const std::lock_guard lock(self.mutex_);
    for (Port& port : self.ports_)
        if (&port == mad->context)
            port.wire.received(mad->umad, MadView(mad->sa_mad), precise_now());
    self.wakeup_.set();
}

void Lookups::run() noexcept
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

void Lookups::work()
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
            for (Lookup& lookup : lookups_)
                lookup.neighbour_settled(event.neighbour);
    });
    for (Port& port : ports_) {
        port.programs.forwarder().pump();
        port.kernel.forwarder().pump();
        port.wire.advance(precise_now());
    }
    const Millis now = precise_now();
    for (Lookup& lookup : lookups_)
        if (!(wants_hosts_check_ && lookup.lacks_gid()))
            lookup.advance(now);
    lookups_.remove_if(std::mem_fn(&Lookup::is_done));
}

void Lookups::wait()
{
    Millis wake_at = next_hosts_check_;
    {
        const std::lock_guard lock(mutex_);
        polled_ = {{wakeup_.fd(), POLLIN, 0}, {addresses_.neighbours_fd(), POLLIN, 0}};
        for (Port& port : ports_)
            for (const Wait& wait : {port.programs.forwarder().wait(), port.kernel.forwarder().wait()}) {
                polled_.push_back(wait.descriptor);
                wake_at = std::min({wake_at, wait.until, port.wire.next_due()});
            }
        for (const Lookup& lookup : lookups_)
            wake_at = std::min(wake_at, lookup.due());
    }
    poll_until(polled_, wake_at);
}

// Without the lock, because the file may be large or on a slow server.
void Lookups::refresh_hosts()
{
    next_hosts_check_ = precise_now() + hosts_check_interval;
    if (auto hosts = hosts_file_.read_if_changed()) {
        const std::lock_guard lock(mutex_);
        addresses_.swap_hosts(*hosts);
    }
}

} // namespace sacache::ibacm
