#include "umad/mad_port.hpp"

#include "umad/real_umad.hpp"

#include <atomic>

namespace sacache {

int MadPort::open(const PortState& port)
{
    errno = 0;
    const int fd = real().open_port(port.device, port.number);
    // libibumad says EIO whatever the kernel's reason.
    if (fd < 0)
        return errno == EACCES || errno == EMFILE ? -errno : fd;
    fd_ = fd;
    transport_ = &Transport::of(fd);
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    file_ = FileId::of(fd);
    unanswered_ = 0;
    return 0;
}

bool MadPort::is_open()
{
    if (fd_ >= 0 && FileId::of(fd_) != file_)
        fd_ = -1;
    return fd_ >= 0;
}

void MadPort::close()
{
    if (is_open())
        transport_->close(std::exchange(fd_, -1), takes_requests_ || unanswered_ > 0);
}

void MadPort::after_fork_in_child()
{
    if (is_open())
        Fd(std::exchange(fd_, -1)).reset();
}

int MadPort::register_agent(std::uint8_t management_class, std::uint8_t version, bool rmpp, std::uint64_t methods)
{
    takes_requests_ = takes_requests_ || methods;
    const int id = transport_->register_agent(fd_, management_class, version, rmpp, methods);
    return id < 0 && errno ? -errno : id;
}

int MadPort::send(int mad_agent, const ib_mad_addr_t& to, Bytes mad, Millis timeout)
{
    if (mad.size() > mad_size)
        return -EMSGSIZE;
    std::memset(send_buffer_, 0, sizeof send_buffer_);
    store(send_buffer_ + offsetof(ib_user_mad_t, addr), to);
    std::memcpy(send_buffer_ + sizeof(ib_user_mad_t), mad.data(), mad.size());
    // The copy may have undone a set_sends_voided() that came before it. One that comes later needs no help.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (are_sends_voided_)
        set_sends_voided(true);
    if (transport_->send(fd_, mad_agent, send_buffer_, mad_size, static_cast<int>(timeout), 0) != 0)
        return errno ? -errno : -EIO;
    unanswered_ += timeout != 0;
    return 0;
}

void MadPort::set_sends_voided(bool are_voided)
{
    are_sends_voided_ = are_voided;
    if (are_voided)
        send_buffer_[sizeof(ib_user_mad_t) + offsetof(umad_hdr, method)] = UMAD_METHOD_GET;
}

int MadPort::receive(Received& received)
{
    large_buffer_.reset();
    std::uint8_t* buffer = buffer_;
    int length = mad_size;
    int result = transport_->receive(fd_, buffer, &length, 0);
    if (result == -ENOSPC) {
        large_buffer_ = allocate_zeroed<std::uint8_t>(sizeof(ib_user_mad_t) + length);
        buffer = large_buffer_.get();
        result = buffer ? transport_->receive(fd_, buffer, &length, 0) : -ENOMEM;
    }
    if (result < 0 || length < static_cast<int>(mad_header_size))
        return result >= 0 || result == -EINTR ? -EAGAIN : result;

    const std::span mad(buffer + sizeof(ib_user_mad_t), static_cast<std::size_t>(length));
    received = {load<ib_user_mad_t>(buffer), MadView(mad)};
    transport_->sanitize(received.header, mad);
    unanswered_ -= unanswered_ > 0 && (received.mad.is_response() || received.header.status != 0);
    return 0;
}

} // namespace sacache
