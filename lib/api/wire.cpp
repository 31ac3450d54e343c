#include "api/wire.hpp"

#include "api/sessions.hpp"
#include "base/trace.hpp"
#include "umad/real_umad.hpp"

namespace sacache {
namespace {

// An overloaded SA drops requests, so a batch must not arrive all at once.
constexpr std::size_t max_on_wire = 32;

struct Envelope {
    ib_user_mad_t& header() { return *reinterpret_cast<ib_user_mad_t*>(bytes); }
    std::uint8_t* mad() { return bytes + sizeof(ib_user_mad_t); }

    alignas(ib_user_mad_t) std::uint8_t bytes[sizeof(ib_user_mad_t) + mad_size] = {};
};

} // namespace

Wire::~Wire()
{
    // ibsim would deliver a late response to freed memory.
    if (fd_ >= 0 && (simulated_ ? !left_unanswered_ && !exiting_ : FileId::of(fd_) == file_))
        real().close_port(fd_);
}

void Wire::add(Request& request)
{
    unsent_.insert(request);
}

void Wire::clear()
{
    left_unanswered_ = left_unanswered_ || !sent_.empty();
    unsent_.clear();
    sent_.clear();
}

void Wire::after_fork_in_child()
{
    clear();
    // The parent would get our responses.
    if (fd_ >= 0 && !simulated_ && FileId::of(fd_) == file_)
        Fd(fd_).reset();
    fd_ = -1;
}

void Wire::pump()
{
    if (is_idle())
        return;
    // The program may have closed it.
    if (fd_ >= 0 && !simulated_ && FileId::of(fd_) != file_)
        fd_ = -1;
    while (!sent_.empty() && receive_one()) {
    }
    const Millis now = precise_now();
    end_overdue(sent_, now);
    end_overdue(unsent_, now);

    const int unusable = unsent_.empty() ? 0 : prepare();
    while (!unsent_.empty() && sent_.size() < max_on_wire) {
        Request& request = *unsent_.begin();
        unsent_.erase(unsent_.begin());
        request.budget_from(now);
        const int error = unusable ? unusable : send(request);
        request.turn.reset();
        if (error)
            listener_.ended(request, {error});
        else
            sent_.insert(request);
    }
}

Forwarder::Plan Wire::plan() const
{
    if (is_idle())
        return {};
    const Millis due =
        std::min(sent_.empty() ? 0 : sent_.begin()->due, unsent_.empty() ? forever : unsent_.begin()->due);
    // ibsim's descriptor cannot be polled beside others.
    if (simulated_)
        return {.wake_at = std::min(due, precise_now() + 1)};
    return {{fd_, POLLIN, 0}, due};
}

int Wire::prepare()
{
    if (exiting_ && simulated_)
        return -ECANCELED;
    if (fd_ < 0)
        if (const int error = open())
            return error;
    if (in_doubt_) {
        const auto state = read_port_state(port_.device, port_.number);
        if (!state)
            return -ENODEV;
        port_ = *state;
    }
    in_doubt_ = !port_.active;
    return port_.active ? 0 : -ENETDOWN;
}

int Wire::open()
{
    errno = 0;
    const int fd = real().open_port(port_.device, port_.number);
    if (fd < 0) {
        // libibumad says EIO whatever the kernel's reason.
        const int cause = errno == EACCES || errno == EMFILE ? errno : -fd;
        trace("cannot open %s/%d: %s", port_.device, port_.number, std::strerror(cause));
        return -cause;
    }
    agent_ = real().register_agent(fd, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 0, nullptr);
    if (agent_ < 0) {
        real().close_port(fd);
        return agent_;
    }
    fd_ = fd;
    simulated_ = is_simulated_descriptor(fd);
    if (simulated_) {
        Sessions::keep_off_simulator_at_exit();
    } else {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        file_ = FileId::of(fd);
    }
    return 0;
}

int Wire::send(Request& request)
{
    const auto address = port_.address_of_sa(port_.default_route());
    if (!address)
        return -ENETDOWN;
    const Submission& submission = request.submission;
    set_tid(&request.submission.mad, 0, next_tid_++);
    Envelope envelope;
    envelope.header().addr = *address;
    store(envelope.mad(), submission.mad);

    const auto retries = static_cast<int>((submission.budget - 1) / submission.timeout);
    return real().send(fd_, agent_, envelope.bytes, mad_size, static_cast<int>(submission.timeout), retries);
}

bool Wire::receive_one()
{
    Envelope envelope;
    int length = mad_size;
    if (fd_ < 0 || (simulated_ && (exiting_ || real().poll(fd_, 0) != 0)))
        return false;
    if (const int result = real().recv(fd_, envelope.bytes, &length, 0); result < 0) {
        // The device has gone. Its descriptor would be ready for ever.
        if (result != -EAGAIN && !simulated_)
            real().close_port(std::exchange(fd_, -1));
        return false;
    }

    const MadView mad({envelope.mad(), mad_size});
    const auto found = std::ranges::find_if(
        sent_, [&](const Request& request) { return MadView(request.submission.mad).tid() == mad.tid(); });
    if (found == sent_.end())
        return true;
    Request& request = *found;
    sent_.erase(found);
    const bool timed_out = envelope.header().status != 0;
    in_doubt_ = in_doubt_ || timed_out;
    listener_.ended(request, timed_out ? Reply{-ETIMEDOUT} : Reply{0, mad});
    return true;
}

void Wire::end_overdue(RequestQueue& queue, Millis now)
{
    while (!queue.empty() && queue.begin()->due <= now) {
        Request& request = *queue.begin();
        queue.erase(queue.begin());
        in_doubt_ = left_unanswered_ = true;
        listener_.ended(request, {-ETIMEDOUT});
    }
}

} // namespace sacache
