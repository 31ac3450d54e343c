#include "switch/port.hpp"

#include "base/thread_guards.hpp"
#include "umad/real_umad.hpp"

namespace sacache {
namespace {

bool wants_method(const Registration& registration, unsigned method)
{
    return registration.management_class == UMAD_CLASS_SUBN_ADM && (registration.methods >> method & 1);
}

} // namespace

void Port::open(int id, const PortState& state, Mode mode, AttachPlugins attach_plugins)
{
    const LockGuard held(lock_);
    ++incarnation_;
    id_ = id;
    simulated_ = is_simulated_descriptor(id);
    client_.emplace(state, Origin::umad, mode);
    forwarder_.emplace(*client_, static_cast<Listener&>(*this));
    attach_plugins(*this);
}

void Port::attach(Plugin* plugin)
{
    if (!plugin)
        return;
    plugins_.push_back(*plugin);
    claimed_classes_[plugin->management_class()] = true;
}

void Port::attach_first(Plugin& plugin)
{
    plugins_.push_front(plugin);
    claimed_classes_[plugin.management_class()] = true;
}

bool Port::close()
{
    const ErrnoCancelGuard errno_guard;
    {
        const LockGuard held(lock_);
        if (!held) {
            relay_.dismiss();
            return false;
        }
        // On the wire these would have left by now.
        forwarder_->abandon_unsent();
        for (Plugin& plugin : plugins_)
            plugin.closing(*this);
        cancel_pending({});
        bypassed_ = true;
        ++incarnation_;
        id_ = -1;
    }
    for (Plugin& plugin : plugins_)
        plugin.closed();
    stop_helpers();
    report_claim_.release();

    const LockGuard held(lock_);
    for (auto& claimed : claimed_classes_)
        claimed = false;
    plugins_.clear_and_dispose([](Plugin* plugin) { delete plugin; });
    queue_.reset();
    ready_.close();
    forwarder_.reset();
    client_.reset();
    agents_ = {};
    stood_in_ = 0;
    sleepers_ = 0;
    bypassed_ = false;
    return true;
}

void Port::stop_helpers()
{
    for (HelperThread* helper : {&relay_, &pump_}) {
        bool dismissed = false;
        if (const LockGuard held(lock_); held)
            dismissed = helper->dismiss();
        if (dismissed)
            helper->join();
    }
}

// ibsim frees its queues at exit, under any thread that still waits on them.
void Port::stop_helpers_at_exit()
{
    if (is_simulated())
        stop_helpers();
}

void Port::after_fork_in_child()
{
    pump_.after_fork_in_child();
    relay_.after_fork_in_child();
    report_claim_.after_fork_in_child();
    sleepers_ = 0;
    if (!client_)
        return;
    cancel_pending({});
    forwarder_->after_fork_in_child();
    client_->after_fork_in_child();
    queue_.reset();
    queue_.prepare();
    ready_.after_fork_in_child();
    for (Plugin& plugin : plugins_)
        plugin.after_fork_in_child();
}

void Port::registering(const Registration& registration)
{
    if (!wants_method(registration, UMAD_METHOD_REPORT))
        return;
    std::optional<Guid> guid;
    if (const LockGuard held(lock_); held && client_)
        guid = client_->port().guid;
    if (guid)
        report_claim_.claim(*guid);
}

void Port::registered(int agent, const Registration& registration)
{
    const ErrnoCancelGuard errno_guard;
    const LockGuard held(lock_);
    if (!held || !client_ || agent < 0 || agent >= UMAD_CA_MAX_AGENTS)
        return;
    // ibsim knows no RMPP, and treats all agents alike.
    agents_[agent] = {static_cast<std::uint8_t>(registration.management_class),
                      registration.gets_whole_tables || is_simulated(), static_cast<std::uint32_t>(agent) + 1};
    bypassed_ = bypassed_ || wants_method(registration, UMAD_METHOD_GET);
    if (is_claimed(registration.management_class))
        queue_.prepare();
}

int Port::unregister(int agent)
{
    if (const LockGuard held(lock_); held && client_ && agent >= 0 && agent < UMAD_CA_MAX_AGENTS) {
        const ErrnoCancelGuard errno_guard;
        forwarder_->abandon_unsent();
        cancel_pending(agent);
        for (Plugin& plugin : plugins_)
            if (plugin.management_class() == agents_[agent].management_class)
                plugin.unregistered(agent);
        agents_[agent] = {};
        if (stood_in_.fetch_and(~(1U << agent)) >> agent & 1)
            return 0;
    }
    return real().unregister(id(), agent);
}

void Port::cancel_pending(std::optional<std::uint32_t> agent)
{
    for (auto next = pending_.begin(); next != pending_.end();)
        if (Pending& request = *next++; !agent || request.header.agent_id == *agent) {
            forwarder_->withdraw(request);
            pending_.erase(pending_.iterator_to(request));
            delete &request;
        }
}

[[gnu::always_inline]] inline Port::Offer Port::offer(const Outgoing& outgoing)
{
    const LockGuard held(lock_);
    if (!held || bypassed_ || agents_[outgoing.header.agent_id].management_class == 0) [[unlikely]]
        return Offer::pass;
    if (!pending_.empty() && !is_simulated() && !outgoing.mad.is_response() &&
        pending_.find(transaction_of(outgoing)) != pending_.end())
        return Offer::duplicate;

    for (Plugin& plugin : plugins_)
        if (plugin.claims(outgoing.mad) && plugin.offer(*this, outgoing) == Plugin::Verdict::taken)
            return Offer::taken;

    if (outgoing.mad.management_class() == UMAD_CLASS_SUBN_ADM && !outgoing.mad.is_response()) {
        client_->sync(coarse_now());
        client_->count_passed();
    }
    return Offer::pass;
}

int Port::send(int agent, void* umad, int length, int timeout_ms, int retries)
{
    if (umad && length >= static_cast<int>(mad_header_size) && agent >= 0 && agent < UMAD_CA_MAX_AGENTS) {
        auto& header = *static_cast<ib_user_mad_t*>(umad);
        const MadView mad({static_cast<const std::uint8_t*>(umad) + sizeof header, static_cast<std::size_t>(length)});
        if (is_claimed(mad.management_class())) {
            // libibumad writes these into the caller's buffer too.
            header.agent_id = agent;
            header.timeout_ms = timeout_ms;
            header.retries = retries;
            if (const Offer result = offer({header, mad}); result != Offer::pass) {
                errno = result == Offer::taken ? 0 : EINVAL;
                return result == Offer::taken ? 0 : -EIO;
            }
        }
    }
    // A fork or an exit handler may have ended the relay that a watching program depends on.
    if (is_simulated() && !relay_.is_running())
        if (const LockGuard held(lock_); held && ready_.is_watched())
            start_relay();
    return real().send(id(), agent, umad, length, timeout_ms, retries);
}

} // namespace sacache
