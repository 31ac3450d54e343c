#include "client/agent_link.hpp"

#include "base/poll.hpp"
#include "base/trace.hpp"
#include "client/agent_launcher.hpp"

#include <sys/socket.h>

namespace sacache {

AgentLink::Reach AgentLink::connect(const RunDirectory& run_directory, bool may_start)
{
    close();
    const Fd directory = may_start ? run_directory.create() : run_directory.open();
    if (!directory)
        return Reach::unavailable;
    Fd socket = run_directory.connect(directory.get());
    if (!socket && may_start && (errno == ENOENT || errno == ECONNREFUSED))
        socket = launch_agent(run_directory, directory.get());
    if (!socket)
        return errno == EWOULDBLOCK ? Reach::soon : Reach::unavailable;
    socket_.reset(std::move(socket));
    return socket_ ? Reach::connected : Reach::unavailable;
}

bool AgentLink::connect(const RunDirectory& run_directory, bool may_start, Millis deadline)
{
    Reach reach = connect(run_directory, may_start);
    for (; reach == Reach::soon && precise_now() < deadline; reach = connect(run_directory, may_start)) {
        const timespec pause = to_timespec(1);
        nanosleep(&pause, nullptr);
    }
    return reach == Reach::connected;
}

bool AgentLink::say_hello(Guid port, Origin origin, int counters_fd)
{
    Hello hello{.port = port, .origin = origin};
    copy_text(hello.program, program_invocation_short_name);
    return send({MessageType::hello, 0, bytes_of(hello)}, counters_fd) == Transfer::done;
}

void AgentLink::close()
{
    socket_.reset();
    reader_.reset();
}

Transfer AgentLink::send(Message message, int attached_fd)
{
    return socket_ ? send_message(fd(), message, attached_fd) : Transfer::broken;
}

Transfer AgentLink::receive(Message& message)
{
    const Transfer result = socket_ ? reader_.read(fd(), message) : Transfer::broken;
    if (result == Transfer::broken)
        close();
    if (result == Transfer::done && message.type == MessageType::refused)
        trace("the agent refuses us: %.*s", int(message.body.size()),
              reinterpret_cast<const char*>(message.body.data()));
    return result;
}

bool AgentLink::send_until(Message message, Millis deadline)
{
    Transfer result = is_connected() ? send_message(fd(), message) : Transfer::broken;
    while (result == Transfer::would_block && wait_for(POLLOUT, deadline))
        result = send_message(fd(), message);
    if (result != Transfer::done)
        close();
    return result == Transfer::done;
}

Transfer AgentLink::receive_until(Message& message, Millis deadline)
{
    Transfer result = is_connected() ? receive(message) : Transfer::broken;
    while (result == Transfer::would_block && wait_for(POLLIN, deadline))
        result = receive(message);
    return result;
}

void AgentLink::part(Millis deadline)
{
    Message unwanted;
    if (is_connected() && shutdown(fd(), SHUT_WR) == 0)
        while (precise_now() < deadline && receive_until(unwanted, deadline) == Transfer::done) {
        }
    close();
}

bool AgentLink::wait_for(short events, Millis deadline) const
{
    return precise_now() < deadline && (poll_until({{fd(), events, 0}, deadline}) >= 0 || errno == EINTR);
}

} // namespace sacache
