#include "switch/port.hpp"

#include "base/thread_guards.hpp"

namespace sacache {
namespace {

// libibumad writes these into the caller's buffer too.
[[gnu::always_inline]] inline void write_send_arguments(ib_user_mad_t& header, int agent, int timeout_ms, int retries)
{
    header.agent_id = agent;
    header.timeout_ms = timeout_ms;
    header.retries = retries;
}

[[gnu::always_inline]] inline const void* record_of(const ib_user_mad_t& request)
{
    return reinterpret_cast<const std::uint8_t*>(&request) + sizeof request + sa_header_size;
}

} // namespace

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
        bypass();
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

[[gnu::always_inline]] inline bool Port::repeats_hit(const ib_user_mad_t& request) const
{
    return repeated_path_.matches(record_of(request), repeated_envelope_.difference(&request));
}

void Port::repeat_hit(const Plugin& plugin, const Outgoing& request, const Client::Plan& plan)
{
    const std::uint32_t agent = request.header.agent_id;
    PathResponse* response = queue_.hit_response();
    // While a request is pending, each new one must be checked for the same TID. A waiter must be woken.
    if (!response || !pending_.empty() || somebody_may_wait() || !plan.key.is_path() ||
        (repeating_agent_ == agent && repeated_path_.holds(client()) && repeats_hit(request.header)))
        return;
    stop_repeating();
    const auto claims = [&](const Plugin& other) { return other.claims(request.mad); };
    const PathSource& source = repeated_path_.source();
    if (&*std::ranges::find_if(plugins_, claims) != &plugin ||
        !repeated_path_.learn(client(), plan, request.mad.component_mask(), record_of(request.header), forever) ||
        !response->prepare(agent, request.header.addr, request.mad, agents_[agent].kernel_tid, source.framing(),
                           source.common()))
        return;
    repeated_envelope_.learn(&request.header);
    repeating_agent_.store(agent, std::memory_order_relaxed);
}

// A whole MAD follows `request`.
[[gnu::always_inline]] inline bool Port::answer_repeated(const ib_user_mad_t& request)
{
    const LockGuard held(lock_, LockGuard::WithoutWaiting{});
    if (!held || repeating_agent_.load(std::memory_order_relaxed) != request.agent_id ||
        !repeated_path_.holds(client())) [[unlikely]]
        return false;
    const PathSource& source = repeated_path_.source();
    const auto place = source.prefetch(record_of(request));
    CompactPath path;
    if (!repeated_path_.check_time(client()) || !repeats_hit(request) ||
        !source.find(record_of(request), place, path) || !queue_.push_hit({PathResponse::tid_of(request), path}))
        [[unlikely]]
        return false;
    client().count_hit();
    return true;
}

[[gnu::hot]] int Port::send(int agent, void* umad, int length, int timeout_ms, int retries)
{
    if (agent != repeating_agent_.load(std::memory_order_relaxed) || length != mad_size || !umad || timeout_ms == 0)
        return send_slowly(agent, umad, length, timeout_ms, retries);
    auto& header = *static_cast<ib_user_mad_t*>(umad);
    write_send_arguments(header, agent, timeout_ms, retries);
    if (!answer_repeated(header)) [[unlikely]]
        return send_slowly(static_cast<int>(header.agent_id), umad, mad_size, static_cast<int>(header.timeout_ms),
                           static_cast<int>(header.retries));
    errno_.clear();
    return 0;
}

[[gnu::noinline]] int Port::send_slowly(int agent, void* umad, int length, int timeout_ms, int retries)
{
    if (umad && length >= static_cast<int>(mad_header_size) && agent >= 0 && agent < UMAD_CA_MAX_AGENTS) {
        auto& header = *static_cast<ib_user_mad_t*>(umad);
        const MadView mad({static_cast<const std::uint8_t*>(umad) + sizeof header, static_cast<std::size_t>(length)});
        if (is_claimed(mad.management_class())) {
            write_send_arguments(header, agent, timeout_ms, retries);
            if (const Offer result = offer({header, mad}); result != Offer::pass) {
                errno = result == Offer::taken ? 0 : EINVAL;
                return result == Offer::taken ? 0 : -EIO;
            }
        }
    }
    return transport().send(id(), agent, umad, length, timeout_ms, retries);
}

} // namespace sacache
