// All that sacache knows of ibsim. Its descriptors are numbers from 1024 up that only its own poll() and close()
// understand, which is why the rest of the code calls ppoll() and closes by system call.
#include "umad/ibsim_transport.hpp"

#include "base/helper_thread.hpp"
#include "base/lock.hpp"
#include "base/poll.hpp"
#include "base/thread_guards.hpp"
#include "base/wakeup_fd.hpp"
#include "umad/local_smp.hpp"
#include "umad/real_umad.hpp"

#include <algorithm>
#include <new>

namespace sacache {
namespace {

constexpr int first_port = 1024;
constexpr int poll_slice_ms = 25;

// One descriptor. A thread waits in ibsim's poll, and sets `readable` while a MAD is queued.
struct IbsimPort {
    int fd = -1;
    pid_t process = getpid();
    // Covers the rest, and each send and receive.
    Lock lock;
    HelperThread poller;
    WakeupFd readable;
    // ibsim has exited, which shows only in a failed send.
    bool is_gone = false;
    // By management class, and whether it takes requests. Zero is none, so ids are one too high.
    std::array<std::array<std::int8_t, 2>, 256> mad_agents{};
    int smp_port = -1;
    int smp_agent = -1;

    bool has_mad() const { return is_gone || real().poll(fd, 0) == 0; }

    void poll_once()
    {
        if (real().poll(fd, poll_slice_ms) != 0)
            return;
        bool is_set = false;
        if (const LockGuard held(lock); held && has_mad())
            is_set = readable.set();
        if (is_set)
            poller.rest();
    }

    void stop_poller()
    {
        bool dismissed = false;
        if (const LockGuard held(lock); held)
            dismissed = poller.dismiss();
        if (dismissed)
            poller.join();
    }
};

constinit std::array<std::atomic<IbsimPort*>, 256> ibsim_ports{};
constinit std::atomic<bool> exit_handler_is_set{false};
constinit std::atomic<bool> is_exiting{false};

// They are never freed. A forked child makes its own, since it has none of the parent's threads.
IbsimPort* find_ibsim_port(int fd)
{
    auto& slot = ibsim_ports[static_cast<std::size_t>(fd - first_port) % ibsim_ports.size()];
    IbsimPort* found = slot;
    if (found && found->process == getpid())
        return found;
    auto* made = new (std::nothrow) IbsimPort{fd};
    if (made && !slot.compare_exchange_strong(found, made))
        delete std::exchange(made, found);
    return made;
}

// ibsim's own exit handler runs later, and frees its queues under any thread that still uses them.
void stop_using_ibsim()
{
    is_exiting = true;
    exit_handler_is_set = false;
    for (IbsimPort* port : ibsim_ports)
        if (port && port->process == getpid())
            port->stop_poller();
}

bool must_keep_off()
{
    return is_exiting && HelperThread::is_current();
}

// Runs `call` under the port's lock, and uncancelled, since ibsim would leave a mutex locked. Keeps the call's errno.
template <class Call>
int with_port(int fd, Call call)
{
    int result = -EIO;
    int cause = ECANCELED;
    if (IbsimPort* port = find_ibsim_port(fd)) {
        const ErrnoCancelGuard errno_guard;
        const LockGuard held(port->lock);
        if (!must_keep_off()) {
            if (!exit_handler_is_set.exchange(true))
                std::atexit(stop_using_ibsim);
            result = call(*port);
            cause = errno;
        }
    }
    errno = cause;
    return result;
}

class IbsimTransport final : public Transport {
public:
    constexpr IbsimTransport() : Transport({false, false, false, false, false}) {}

    int pollable_fd(int fd) const override { return with_port(fd, start_poller); }

    int send(int fd, int mad_agent, void* umad, int length, int timeout_ms, int retries) const override
    {
        return with_port(fd, [&](IbsimPort& port) {
            // An exit handler may have stopped the poller under a program that still watches.
            if (port.readable.fd() >= 0)
                start_poller(port);
            return note_failure(port, real().send(fd, mad_agent, umad, length, timeout_ms, retries));
        });
    }

    int receive(int fd, void* umad, int* length, int timeout_ms) const override
    {
        if (const int result = timeout_ms ? poll(fd, timeout_ms) : 0) {
            errno = -result;
            return result;
        }
        return with_port(fd, [&](IbsimPort& port) {
            const bool can_read = !port.is_gone && port.has_mad();
            errno = port.is_gone ? EIO : EAGAIN;
            const int result = can_read ? real().recv(fd, umad, length, 0) : -errno;
            if (const ErrnoCancelGuard errno_guard; port.readable.is_set() && !port.has_mad()) {
                port.readable.clear();
                port.poller.wake();
            }
            return result;
        });
    }

    // A MAD wakes only one of the threads in ibsim's poll, so all others wait for the poller.
    int poll(int fd, int timeout_ms) const override
    {
        const int readable = timeout_ms ? pollable_fd(fd) : -1;
        if (readable < 0)
            return real().poll(fd, timeout_ms);
        const Wait wait{{readable, POLLIN, 0}, timeout_ms < 0 ? forever : precise_now() + timeout_ms + 1};
        int ready = 0;
        while ((ready = poll_until(wait)) < 0 && errno == EINTR) {
        }
        return ready > 0 ? 0 : -ETIMEDOUT;
    }

    // ibsim crashes on a MAD that arrives for a closed port. It cleans up at exit.
    int close(int fd, bool response_may_come) const override
    {
        if (IbsimPort* port = find_ibsim_port(fd))
            port->stop_poller();
        return with_port(fd, [&](IbsimPort& port) {
            port.readable.close();
            port.mad_agents = {};
            port.is_gone = false;
            return response_may_come ? 0 : real().close_port(fd);
        });
    }

    // Unregistering loses the class's other agents too, so a registration is kept and given out again.
    int register_agent(int fd, std::uint8_t management_class, std::uint8_t version, bool rmpp,
                       std::uint64_t methods) const override
    {
        return with_port(fd, [&](IbsimPort& port) {
            std::int8_t& kept = port.mad_agents[management_class][methods != 0];
            const int id = kept ? kept - 1 : Transport::register_agent(fd, management_class, version, rmpp, methods);
            kept = static_cast<std::int8_t>(id < 0 ? 0 : id + 1);
            return id;
        });
    }
    void unregister_agent(int /*fd*/, int /*mad_agent*/) const override {}

    void sanitize(ib_user_mad_t& header, std::span<std::uint8_t> mad) const override
    {
        header.addr = {.qpn = header.addr.qpn, .lid = header.addr.lid};
        if (const MadView view(mad); is_cut(view) && !view.is_response())
            std::ranges::fill(mad.subspan(intact_size), 0);
    }

    // ibsim's sysfs is a copy made at the start, so the port itself is asked, on a descriptor that gets only SMPs.
    std::optional<PortState> port_state(int fd, const PortState& known, PKeys /*pkeys*/) const override
    {
        PortState state = known;
        with_port(fd, [&](IbsimPort& port) {
            if (port.smp_port < 0) {
                port.smp_port = real().open_port(known.device, known.number);
                port.smp_agent = real().register_agent(port.smp_port, UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, 0, nullptr);
            }
            return note_failure(port, query_local_port(port.smp_port, port.smp_agent, state));
        });
        return state;
    }

private:
    static int start_poller(IbsimPort& port)
    {
        const auto step = [](void* self) { static_cast<IbsimPort*>(self)->poll_once(); };
        return (port.readable.is_open() || port.readable.open()) && port.poller.start(step, &port) ? port.readable.fd()
                                                                                                   : -1;
    }

    // The reader then learns of it, as it does when the kernel removes a device.
    static int note_failure(IbsimPort& port, int result)
    {
        if (result == -EIO && (errno == ECONNREFUSED || errno == ENOTCONN)) {
            port.is_gone = true;
            port.readable.set();
        }
        return result;
    }
};

} // namespace

const Transport* ibsim_transport_of(int port)
{
    static constexpr IbsimTransport ibsim;
    return port >= first_port && fcntl(port, F_GETFD) < 0 ? &ibsim : nullptr;
}

} // namespace sacache
