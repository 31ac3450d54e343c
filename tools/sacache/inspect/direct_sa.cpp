#include "inspect/direct_sa.hpp"

#include "agent/core/device.hpp"
#include "mad/text.hpp"

#include <fmt/core.h>
#include <thread>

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

DirectSa::DirectSa(Guid port)
{
    // The command may itself be running under the preload.
    setenv("SACACHE_MODE", "off", 1);
    umad_init();
    port_ = find_local_port(port);
    fd_ = umad_open_port(port_.device, port_.number);
    if (fd_ < 0)
        throw std::runtime_error(
            fmt::format("cannot open port {}: {} (this needs access to its umad device: try as root)", name_of(port_),
                        std::strerror(errno ? errno : -fd_)));
    agent_ = umad_register(fd_, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION, nullptr);
    if (agent_ < 0) {
        umad_close_port(fd_);
        throw std::runtime_error(
            fmt::format("cannot register with port {}: {}", name_of(port_), std::strerror(-agent_)));
    }
}

DirectSa::~DirectSa()
{
    umad_close_port(fd_);
}

std::vector<std::uint8_t> DirectSa::ask(const QueryKey& key, Millis timeout)
{
    constexpr int tries = 2;
    for (int tried = 0; tried < tries; ++tried) {
        ib_user_mad_t header{};
        header.addr = port_.address_of_sa(key.route()).value_or(header.addr);
        SaPacket request = key.request();
        set_tid(&request, 0, ++tid_);
        std::vector<std::uint8_t> buffer(sizeof header + sizeof request);
        store(buffer.data(), header);
        store(buffer.data() + sizeof header, request);
        if (const int result = umad_send(fd_, agent_, buffer.data(), sizeof request, static_cast<int>(timeout), 0))
            throw std::runtime_error(fmt::format("cannot send on {}: {}", name_of(port_), std::strerror(-result)));

        const Millis deadline = precise_now() + timeout;
        if (auto response = receive(deadline); !response.empty() && !MadView(response).is_busy())
            return response;
        std::this_thread::sleep_for(std::chrono::milliseconds(deadline - precise_now()));
    }
    return {};
}

std::vector<std::uint8_t> DirectSa::receive(Millis deadline)
{
    std::vector<std::uint8_t> buffer(sizeof(ib_user_mad_t) + mad_size);
    for (Millis left = 0; (left = deadline - precise_now()) > 0;) {
        int length = static_cast<int>(buffer.size() - sizeof(ib_user_mad_t));
        const int result = umad_recv(fd_, buffer.data(), &length, static_cast<int>(left));
        if (result == -ENOSPC) {
            buffer.resize(sizeof(ib_user_mad_t) + length);
            continue;
        }
        if (result < 0)
            break;
        const Bytes mad = Bytes(buffer).subspan(sizeof(ib_user_mad_t), length);
        if (umad_status(buffer.data()) == 0 && mad.size() >= sa_header_size && MadView(mad).tid() == tid_)
            return {mad.begin(), mad.end()};
    }
    return {};
}

} // namespace sacache
