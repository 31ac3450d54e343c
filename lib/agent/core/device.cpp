#include "agent/core/device.hpp"

#include "base/thread_guards.hpp"

#include <atomic>
#include <fmt/core.h>
#include <mutex>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <thread>

namespace sacache {

std::vector<PortState> find_local_ports()
{
    char names[UMAD_MAX_DEVICES][UMAD_CA_NAME_LEN];
    std::vector<PortState> ports;
    for (int i = 0, count = umad_get_cas_names(names, UMAD_MAX_DEVICES); i < count; ++i) {
        umad_ca_t adapter{};
        if (umad_get_ca(names[i], &adapter) != 0)
            continue;
        for (const umad_port_t* port : adapter.ports)
            if (const auto state = port ? PortState::from(*port) : std::nullopt)
                ports.push_back(*state);
        umad_release_ca(&adapter);
    }
    return ports;
}

std::optional<PortState> read_local_port(const char* device, int number)
{
    umad_port_t port{};
    if (umad_get_port(device, number, &port) != 0)
        return {};
    const auto state = PortState::from(port);
    umad_release_port(&port);
    return state;
}

std::string name_of(const PortState& port)
{
    return fmt::format("{}/{}", port.device, port.number);
}

// ibsim's descriptors cannot be put in an epoll set, so a thread waits on one and carries its MADs over.
class Device::Carrier {
public:
    using Mads = std::vector<std::vector<std::uint8_t>>;

    explicit Carrier(int fd) : arrived_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
    {
        const SignalsBlocked blocked;
        thread_ = std::thread([this, fd] { carry(fd); });
    }
    Carrier(const Carrier&) = delete;
    Carrier& operator=(const Carrier&) = delete;
    ~Carrier()
    {
        stopping_ = true;
        thread_.join();
    }

    int fd() const { return arrived_.get(); }

    Mads take()
    {
        eventfd_t count = 0;
        eventfd_read(fd(), &count);
        const std::lock_guard held(mutex_);
        return std::exchange(mads_, {});
    }

private:
    void carry(int wire)
    {
        constexpr int slice_ms = 50;
        while (!stopping_) {
            std::vector<std::uint8_t> mad(sizeof(ib_user_mad_t) + mad_size);
            int length = mad_size;
            if (umad_recv(wire, mad.data(), &length, slice_ms) < 0)
                continue;
            mad.resize(sizeof(ib_user_mad_t) + length);
            {
                const std::lock_guard held(mutex_);
                mads_.push_back(std::move(mad));
            }
            eventfd_write(fd(), 1);
        }
    }

    Fd arrived_;
    std::mutex mutex_;
    Mads mads_;
    std::atomic<bool> stopping_{false};
    std::thread thread_;
};

Device::Device(EventLoop& loop, const PortState& port) : buffer_(sizeof(ib_user_mad_t) + mad_size)
{
    // libibumad names only the device's sibling.
    char sibling[256];
    if (umad_get_issm_path(port.device, port.number, sibling, sizeof sibling) == 0) {
        path_ = sibling;
        path_.replace(path_.rfind("issm"), 4, "umad");
    }

    fd_ = umad_open_port(port.device, port.number);
    if (fd_ < 0) {
        const int cause = access(path_.c_str(), R_OK | W_OK) != 0 ? errno : -fd_;
        throw std::runtime_error(
            fmt::format("cannot open port {}: {} ({})", name_of(port), std::strerror(cause),
                        cause == EACCES ? "run as root, or start the system agent" : "is the ib_umad module loaded?"));
    }
    simulated_ = is_simulated_descriptor(fd_);
    if (simulated_) {
        carrier_ = std::make_unique<Carrier>(fd_);
        watch_.emplace(loop, carrier_->fd(), EPOLLIN, [this](std::uint32_t) {
            for (const auto& mad : carrier_->take())
                dispatch(mad);
        });
    } else {
        watch_.emplace(loop, fd_, EPOLLIN, [this](std::uint32_t) { read_ready(); });
    }
}

Device::~Device()
{
    watch_.reset();
    carrier_.reset();
    // ibsim crashes on a MAD that arrives for a closed port. It cleans up at exit.
    if (!simulated_)
        umad_close_port(fd_);
}

void Device::on_response(std::uint8_t management_class, Receiver receiver)
{
    receivers_[{management_class, true}] = std::move(receiver);
}

void Device::on_request(std::uint8_t management_class, Receiver receiver)
{
    receivers_[{management_class, false}] = std::move(receiver);
}

int Device::register_agent(std::uint8_t management_class, std::uint8_t version, bool rmpp, std::uint64_t methods)
{
    long mask[16 / sizeof(long)] = {static_cast<long>(methods)};
    return umad_register(fd_, management_class, version, rmpp, methods ? mask : nullptr);
}

void Device::unregister_agent(int agent)
{
    // ibsim would lose the class's other agents with it.
    if (!simulated_)
        umad_unregister(fd_, agent);
}

bool Device::send(int agent, const ib_mad_addr_t& to, Bytes mad, Millis timeout)
{
    if (failed_ || mad.size() > mad_size)
        return false;
    alignas(ib_user_mad_t) std::uint8_t buffer[sizeof(ib_user_mad_t) + mad_size] = {};
    store(buffer + offsetof(ib_user_mad_t, addr), to);
    std::memcpy(buffer + sizeof(ib_user_mad_t), mad.data(), mad.size());
    if (umad_send(fd_, agent, buffer, mad_size, static_cast<int>(timeout), 0) == 0)
        return true;
    // The kernel reports removal to the reader. ibsim's exit shows nowhere but here.
    failed_ = simulated_;
    return false;
}

void Device::read_ready()
{
    constexpr int batch = 64;
    for (int i = 0; i < batch; ++i) {
        int length = static_cast<int>(buffer_.size() - sizeof(ib_user_mad_t));
        const int result = umad_recv(fd_, buffer_.data(), &length, 0);
        if (result >= 0) {
            dispatch({buffer_.data(), sizeof(ib_user_mad_t) + length});
        } else if (result == -ENOSPC) {
            buffer_.resize(sizeof(ib_user_mad_t) + length);
        } else {
            failed_ = result != -EAGAIN && result != -EINTR;
            if (failed_)
                watch_.reset();
            break;
        }
    }
    // A table of the whole fabric is rare, and large.
    if (buffer_.size() > 1 << 16)
        buffer_ = std::vector<std::uint8_t>(sizeof(ib_user_mad_t) + mad_size);
}

void Device::dispatch(Bytes received)
{
    if (received.size() < sizeof(ib_user_mad_t) + mad_header_size)
        return;
    const auto header = load<ib_user_mad_t>(received.data());
    const MadView mad(received.subspan(sizeof header));
    if (const auto found = receivers_.find({mad.management_class(), mad.is_response() || header.status != 0});
        found != receivers_.end())
        found->second(header, mad);
}

} // namespace sacache
