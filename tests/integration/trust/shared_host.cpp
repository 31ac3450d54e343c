#include "integration/trust/shared_host.hpp"

#include "support/skip.hpp"

#include <filesystem>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace sacache::test {
namespace {

void require_success(long result, const char* doing)
{
    if (result != 0)
        throw std::system_error(errno, std::generic_category(), doing);
}

} // namespace

Arguments run_by(User user, const Arguments& arguments)
{
    Arguments all{"setpriv", "--reuid=" + std::to_string(user.id), "--regid=" + std::to_string(user.group),
                  "--clear-groups"};
    all.insert(all.end(), arguments.begin(), arguments.end());
    return all;
}

// The C library's calls would change every thread, and so the fake fabric's too.
As::As(User user)
{
    require_success(syscall(SYS_setresgid, -1, user.group, -1), "setresgid");
    require_success(syscall(SYS_setresuid, -1, user.id, -1), "setresuid");
}

As::~As()
{
    syscall(SYS_setresuid, -1, 0, -1);
    syscall(SYS_setresgid, -1, getgid(), -1);
}

bool SharedHost::is_possible()
{
    const TempDir scratch;
    chmod(scratch.path().c_str(), 0755);
    const bool possible =
        geteuid() == 0 &&
        run({run_by(member, {"sh", "-c", R"(test -x "$1" && test -r "$2")", "sh", sacache_program(), scratch.path()})})
                .status == 0;
    if (!possible)
        skip("it needs root, and a build tree that other users can read");
    return possible;
}

SharedHost::SharedHost(const std::string& settings) : OpenSmFabric({.hosts = 256})
{
    configure("audit_interval = '1h'\nwarm_after = 'never'\n" + settings);
    require_success(chmod(directory().c_str(), 0755), "chmod");
    require_success(chown(device_path(0).c_str(), 0, member.group), "chown");
    require_success(chmod(device_path(0).c_str(), 0660), "chmod");
    agent_process_ = &start_agent();
}

Client SharedHost::client_of(User user, const Arguments& wrapper) const
{
    Arguments arguments = wrapper;
    std::ranges::copy(run_by(user, {}), std::back_inserter(arguments));
    return Client(cached(arguments));
}

Outcome SharedHost::sacache_as(User user, const Arguments& arguments) const
{
    Arguments all{sacache_program()};
    all.insert(all.end(), arguments.begin(), arguments.end());
    return run(plain(run_by(user, all)));
}

bool SharedHost::serves(User user, int destination)
{
    const Bytes expected = bytes_of(path(path_to(destination)));
    const auto is_answered = [&] { return bytes_of(client_of(user).ask(path_to(destination)).path()) == expected; };
    const bool first = is_answered();
    const size_t asked = gate().traffic().paths();
    return first && is_answered() && gate().traffic().paths() == asked;
}

bool SharedHost::is_joined(unsigned group)
{
    return join_state(test_mgid(group)) != 0;
}

std::vector<std::string> SharedHost::files(const std::string& prefix) const
{
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(run_directory()))
        if (!entry.is_directory() && entry.path().string().starts_with(run_directory() + "/" + prefix))
            paths.push_back(entry.path());
    return paths;
}

RawLink::RawLink(const Rig& rig, User user) : socket_(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0))
{
    sockaddr_un address{.sun_family = AF_UNIX};
    copy_text(address.sun_path, (rig.run_directory() + "/socket").c_str());
    const As as(user);
    require_success(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
}

bool RawLink::wait_for(short events, Duration limit) const
{
    pollfd watched{socket_.get(), events, 0};
    return poll(&watched, 1, static_cast<int>(limit.count())) > 0;
}

bool RawLink::send(MessageType type, sacache::Bytes body, Duration limit)
{
    Message message{type, 1, body};
    Transfer result = send_message(socket_.get(), message);
    while (result == Transfer::would_block && wait_for(POLLOUT, limit))
        result = send_message(socket_.get(), message);
    return result == Transfer::done;
}

bool RawLink::send_packet(sacache::Bytes packet)
{
    return wait_for(POLLOUT, wait_limit) && ::send(socket_.get(), packet.data(), packet.size(), MSG_NOSIGNAL) >= 0;
}

RawLink& RawLink::say_hello()
{
    send(MessageType::hello, sacache::bytes_of(Hello{Guid{rig_host(0).guid}, "raw"}));
    return *this;
}

RawLink::Reply RawLink::receive()
{
    for (Message message;;) {
        const Transfer result = reader_->read(socket_.get(), message);
        if (result == Transfer::broken)
            return {};
        if (result == Transfer::done && message.type != MessageType::warm_progress)
            return {message.type, {message.body.begin(), message.body.end()}};
        if (result == Transfer::would_block && !wait_for(POLLIN, wait_limit))
            throw std::runtime_error("the agent neither answers nor hangs up");
    }
}

RawLink::Reply RawLink::ask(MessageType type, sacache::Bytes body)
{
    send(type, body);
    return receive();
}

std::string RawLink::command(const std::string& json)
{
    return ask(MessageType::control, Bytes(json.begin(), json.end())).body;
}

Submission submission_of(const Request& request)
{
    return {.mad = request.mad,
            .address = {.qpn = htobe32(1), .qkey = htobe32(UMAD_QKEY), .lid = htobe16(rig_sm_lid)},
            .timeout = request.timeout_ms,
            .budget = request.timeout_ms};
}

Bytes warm_message(const WarmRequest& request, const std::string& destinations)
{
    Bytes body(sizeof request);
    store(body.data(), request);
    body.insert(body.end(), destinations.begin(), destinations.end());
    return body;
}

} // namespace sacache::test
