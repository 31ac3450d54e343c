#include "switch/port.hpp"

#include "base/thread_guards.hpp"

namespace sacache {

void Port::open(int id, const PortState& state, Mode mode, AttachPlugins attach_plugins)
{
    const LockGuard held(lock_);
    ++incarnation_;
    id_ = id;
    transport_ = &Transport::of(id);
    resolver_.emplace(state, Origin::umad, mode, transport().traits().pads_responses);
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
    bool had_pump = false;
    {
        const LockGuard held(lock_);
        if (!held)
            return false;
        // On the wire these would have left by now.
        forwarder().abandon_unsent();
        cancel_pending();
        bypassed_ = true;
        ++incarnation_;
        id_ = -1;
        had_pump = pump_.dismiss();
    }
    for (Plugin& plugin : plugins_)
        plugin.closed();
    if (had_pump)
        pump_.join();
    report_claim_.release();

    const LockGuard held(lock_);
    for (auto& claimed : claimed_classes_)
        claimed = false;
    plugins_.clear_and_dispose([](Plugin* plugin) { delete plugin; });
    queue_.reset();
    ready_.close();
    resolver_.reset();
    agents_ = {};
    sleepers_ = 0;
    bypassed_ = false;
    return true;
}

void Port::after_fork_in_child()
{
    pump_.after_fork_in_child();
    report_claim_.after_fork_in_child();
    sleepers_ = 0;
    if (!resolver_)
        return;
    cancel_pending();
    resolver_->reset_after_fork();
    queue_.reset();
    queue_.prepare();
    ready_.after_fork_in_child();
    for (Plugin& plugin : plugins_)
        plugin.after_fork_in_child();
}

void Port::cancel_pending(std::optional<std::uint32_t> agent)
{
    for (PendingSet* requests : {&pending_, &followed_})
        for (auto next = requests->begin(); next != requests->end();)
            if (const Pending& request = *next++; !agent || request.header.agent_id == *agent)
                delete &request;
}

[[gnu::always_inline]] inline Port::Offer Port::offer(const Outgoing& outgoing)
{
    const LockGuard held(lock_);
    if (!held || bypassed_ || agents_[outgoing.header.agent_id].management_class == 0) [[unlikely]]
        return Offer::pass;
    if (!pending_.empty() && transport().traits().tracks_requests && !outgoing.mad.is_response() &&
        pending_.find(transaction_of(outgoing)) != pending_.end())
        return Offer::duplicate;

    for (Plugin& plugin : plugins_)
        if (plugin.claims(outgoing.mad) && plugin.offer(*this, outgoing) == Plugin::Verdict::taken)
            return Offer::taken;

    if (outgoing.mad.management_class() == UMAD_CLASS_SUBN_ADM && !outgoing.mad.is_response())
        count_passed(outgoing, false);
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
    return transport().send(id(), agent, umad, length, timeout_ms, retries);
}

} // namespace sacache
