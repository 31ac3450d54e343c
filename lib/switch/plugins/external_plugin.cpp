#include "switch/plugins/external_plugin.hpp"

#include "base/thread_guards.hpp"
#include "base/trace.hpp"

#include <new>

namespace sacache {
namespace {

constexpr std::size_t max_injected = std::size_t{1} << 30;

} // namespace

ExternalPlugin::ExternalPlugin(Port& port, const PortState& state, const struct sacache_plugin& definition)
    : Plugin(definition.mgmt_class, definition.attribute), port_(port)
{
    std::memcpy(&definition_, &definition, std::min(definition.size, sizeof definition_));
    copy_text(device_, state.device);
    // One by one, since a table of addresses would have to be relocated in every process.
    handle_.size = sizeof(sacache_switch);
    handle_.device = device_;
    handle_.port_number = state.number;
    handle_.port_guid = raw(state.guid);
    handle_.respond = respond;
    handle_.time_out = time_out;
    handle_.inject = inject;
    handle_.transmit = transmit;
    handle_.log = log;
    handle_.port_id = port.id();
    handle_.plugin = this;
}

ExternalPlugin* ExternalPlugin::attach_to(Port& port, const PortState& state, const struct sacache_plugin& definition)
{
    auto* plugin = new (std::nothrow) ExternalPlugin(port, state, definition);
    if (!plugin || !definition.attach)
        return plugin;
    if (const int result = definition.attach(&plugin->handle_, &plugin->state_)) {
        trace("plug-in %s declines %s/%d (%d)", definition.name, state.device, state.number, result);
        delete plugin;
        return nullptr;
    }
    return plugin;
}

Plugin::Verdict ExternalPlugin::offer(Port& /*port*/, const Outgoing& outgoing)
{
    const ErrnoCancelGuard errno_guard;
    const sacache_mad mad{&outgoing.header, outgoing.mad.bytes().data(), outgoing.mad.bytes().size()};
    return definition_.send && definition_.send(state_, &mad) == SACACHE_TAKEN ? Verdict::taken : Verdict::pass;
}

void ExternalPlugin::received(Port& /*port*/, const ib_user_mad_t& header, MadView mad)
{
    const sacache_mad seen{&header, mad.bytes().data(), mad.bytes().size()};
    if (definition_.received)
        definition_.received(state_, &seen);
}

std::optional<int> ExternalPlugin::take_registration(int agent, std::uint64_t methods)
{
    const int verdict = definition_.register_agent ? definition_.register_agent(state_, agent, methods) : SACACHE_PASS;
    if (verdict < 0)
        return verdict;
    return verdict == SACACHE_TAKEN ? std::optional(agent) : std::nullopt;
}

void ExternalPlugin::unregistered(int agent)
{
    if (definition_.unregister_agent)
        definition_.unregister_agent(state_, agent);
}

void ExternalPlugin::before_register(std::uint64_t methods)
{
    if (definition_.before_register)
        definition_.before_register(state_, methods);
}

void ExternalPlugin::after_unregister()
{
    if (definition_.after_unregister)
        definition_.after_unregister(state_);
}

void ExternalPlugin::closed()
{
    if (definition_.detach)
        definition_.detach(state_);
}

void ExternalPlugin::after_fork_in_child()
{
    if (definition_.forked)
        definition_.forked(state_);
}

template <class Act>
int ExternalPlugin::with_port(sacache_switch* self, const sacache_mad* mad, Act act)
{
    if (!self || !mad || !mad->header || !mad->data || mad->length < mad_header_size || mad->length > max_injected)
        return -EINVAL;
    Port& port = static_cast<Handle*>(self)->plugin->port_;
    const ErrnoCancelGuard errno_guard;
    // Inside a callback this thread has the lock already.
    const LockGuard held(port.lock());
    if (port.id() < 0)
        return -ENODEV;
    if (!port.is_registered(mad->header->agent_id))
        return -ENOENT;
    return act(port, Outgoing{*mad->header, MadView({static_cast<const std::uint8_t*>(mad->data), mad->length})});
}

int ExternalPlugin::respond(sacache_switch* self, const sacache_mad* request, const void* response, std::size_t length)
{
    if (!response || length < mad_header_size || length > max_injected)
        return -EINVAL;
    return with_port(self, request, [&](Port& port, const Outgoing& asked) {
        return port.respond(asked, {static_cast<const std::uint8_t*>(response), length}) ? 0 : -ENOMEM;
    });
}

int ExternalPlugin::time_out(sacache_switch* self, const sacache_mad* request)
{
    return with_port(self, request, [](Port& port, const Outgoing& asked) {
        port.time_out(asked);
        return 0;
    });
}

int ExternalPlugin::inject(sacache_switch* self, const sacache_mad* mad)
{
    return with_port(self, mad, [](Port& port, const Outgoing& given) {
        const Bytes bytes = given.mad.bytes();
        MadBuffer* buffer = port.queue().reserve(bytes.size());
        if (!buffer)
            return -ENOMEM;
        buffer->header = given.header;
        buffer->header.length = sizeof buffer->header + bytes.size();
        std::memcpy(buffer->mad(), bytes.data(), bytes.size());
        port.deliver(*buffer);
        return 0;
    });
}

int ExternalPlugin::transmit(sacache_switch* self, const sacache_mad* mad)
{
    return with_port(self, mad, [](Port& port, const Outgoing& given) {
        if (given.mad.bytes().size() > mad_size)
            return -EMSGSIZE;
        port.resend(given);
        return 0;
    });
}

void ExternalPlugin::log(sacache_switch* self, const char* text)
{
    if (self && text)
        trace("plug-in %s: %s", static_cast<Handle*>(self)->plugin->definition_.name, text);
}

} // namespace sacache
