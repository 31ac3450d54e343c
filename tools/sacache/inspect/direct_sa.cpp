#include "inspect/direct_sa.hpp"

#include "agent/core/sa_client.hpp"
#include "mad/text.hpp"

#include <fmt/core.h>

namespace sacache {
namespace {

// By GUID, because a container may know the device by another name than the agent does.
PortState find_local_port(Guid guid)
{
    const std::vector<PortState> ports = find_local_ports();
    const auto found = std::ranges::find(ports, guid, &PortState::guid);
    if (found == ports.end())
        throw std::runtime_error(fmt::format("this host has no InfiniBand port {} (see `ibstat`)", to_string(guid)));
    if (!found->active)
        throw std::runtime_error(fmt::format("port {} is not active, so the SA cannot be asked", name_of(*found)));
    return *found;
}

} // namespace

DirectSa::DirectSa(Guid port) : port_(find_local_port(port)), wire_(port_)
{
    // The command may itself be running under the preload.
    setenv("SACACHE_MODE", "off", 1);
    if (const int error = wire_.prepare())
        throw std::runtime_error(
            fmt::format("cannot open port {}: {} (this needs access to its umad device: try as root)", name_of(port_),
                        std::strerror(-error)));
}

std::vector<std::uint8_t> DirectSa::ask(const QueryKey& key, Millis timeout)
{
    wire_.engine().start(*this, {key.request(), key.route(), timeout, 2 * timeout}, precise_now());
    while (is_pending()) {
        poll_until(wire_.wait());
        wire_.pump();
    }
    if (reply_.is_unsendable())
        throw std::runtime_error(fmt::format("{}: {}", name_of(port_), failure_of(reply_)));
    return std::move(response_);
}

void DirectSa::on_reply(SaReply reply)
{
    reply_ = {reply.error};
    response_.assign(reply.mad.bytes().begin(), reply.mad.bytes().end());
}

} // namespace sacache
