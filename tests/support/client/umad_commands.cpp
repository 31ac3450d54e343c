// The client's commands for plain libibumad. A REQUEST is a Request in hex.
//
//   open | close                 opens the default port, or closes it
//   register-sa | unregister
//   wait-with CALL THREAD        umad_recv, umad_poll, poll, select or epoll; THREAD 1 waits in a second thread
//   send REQUEST
//   receive TIMEOUT              a RESPONSE: umad_recv's result, the length, x and the whole buffer in hex
//   ask THREADS REQUESTS         sends and receives each in turn
//   time REQUESTS                the same in one thread, but prints only the successes and the microseconds taken
//   readable                     whether the port's fd polls readable now
//   replace-fds FILE             puts FILE in place of every fd that the program did not open itself
//   close-fds                    closes those fds
//   exec PROGRAM ARGUMENT...
#include "support/client/commands.hpp"
#include "support/sa_messages.hpp"

#include <atomic>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <iostream>
#include <mutex>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <thread>
#include <unistd.h>

namespace sacache::test {
namespace {

constexpr int first_capacity = 4096;

bool is_asleep(pid_t thread)
{
    std::string stat;
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), stat);
    return stat.empty() || stat[stat.rfind(')') + 2] == 'S';
}

class UmadPort {
public:
    int open()
    {
        umad_port_t attributes;
        if (const int error = umad_get_port(nullptr, 0, &attributes))
            return error;
        sm_lid_ = static_cast<int>(attributes.sm_lid);
        umad_release_port(&attributes);
        port_ = umad_open_port(nullptr, 0);
        return std::min(port_, 0);
    }

    int close() const { return umad_close_port(port_); }
    int id() const { return port_; }

    int register_for_sa()
    {
        agent_ = umad_register(port_, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 1, nullptr);
        return std::min(agent_, 0);
    }
    void use_agent(int agent) { agent_ = agent; }
    int unregister() const { return umad_unregister(port_, agent_); }

    int wait_with(const std::string& call, bool in_other_thread)
    {
        call_ = call;
        in_other_thread_ = in_other_thread;
        if (call != "epoll")
            return 0;
        epoll_ = epoll_create1(EPOLL_CLOEXEC);
        epoll_event event{.events = EPOLLIN, .data = {}};
        return epoll_ctl(epoll_, EPOLL_CTL_ADD, umad_get_fd(port_), &event);
    }

    int send(const Request& request) const
    {
        return umad_send(port_, agent_, request.umad(sm_lid_).data(), static_cast<int>(request.length),
                         request.timeout_ms, request.retries);
    }

    // Whether the SA reports success. Nothing is formatted, so that this can be timed.
    bool succeeds(const Request& request) const
    {
        alignas(ib_user_mad) uint8_t buffer[sizeof(ib_user_mad) + first_capacity];
        int length = first_capacity;
        return send(request) == 0 && umad_recv(port_, buffer, &length, request.timeout_ms) >= 0 &&
               umad_status(buffer) == 0 && static_cast<umad_hdr*>(umad_get_mad(buffer))->status == 0;
    }

    std::string receive(int timeout_ms) const
    {
        Bytes buffer(umad_size() + first_capacity);
        int length = first_capacity;
        // A wait that reports a MAD must be right: the read that follows does not block.
        int result = call_ == "umad_recv" ? 0 : wait(timeout_ms);
        if (result == 0)
            result = umad_recv(port_, buffer.data(), &length, call_ == "umad_recv" ? timeout_ms : 0);
        if (result == -ENOSPC) {
            buffer.resize(umad_size() + length);
            result = umad_recv(port_, buffer.data(), &length, 0);
        }
        buffer.resize(result < 0 ? 0 : umad_size() + length);
        return std::to_string(result) + " " + std::to_string(length) + " x" + to_hex(buffer) + " ";
    }

    std::string ask(const Request& request) const
    {
        // Longer than the send's own timeouts, so that the MAD that reports their end is seen.
        const int timeout_ms = request.timeout_ms * (request.retries + 1) + 1000;
        if (!in_other_thread_) {
            const int error = send(request);
            return error ? std::to_string(error) + " 0 x " : receive(timeout_ms);
        }
        std::string response;
        std::atomic<pid_t> waiter_id = 0;
        std::thread waiter([&] {
            waiter_id = gettid();
            response = receive(timeout_ms);
        });
        while (waiter_id == 0 || !is_asleep(waiter_id))
            usleep(20);
        send(request);
        waiter.join();
        return response;
    }

    int poll_fd(int timeout_ms) const
    {
        pollfd watched{umad_get_fd(port_), POLLIN, 0};
        return poll(&watched, 1, timeout_ms);
    }

    bool owns(int fd) const { return fd == port_ || fd == epoll_; }

private:
    int wait(int timeout_ms) const
    {
        if (call_ == "umad_poll")
            return umad_poll(port_, timeout_ms);
        epoll_event event;
        const int ready = call_ == "poll"     ? poll_fd(timeout_ms)
                          : call_ == "select" ? select_fd(timeout_ms)
                                              : epoll_wait(epoll_, &event, 1, timeout_ms);
        return ready > 0 ? 0 : ready == 0 ? -ETIMEDOUT : -errno;
    }

    int select_fd(int timeout_ms) const
    {
        const int fd = umad_get_fd(port_);
        if (fd >= FD_SETSIZE) {
            errno = EBADF;
            return -1;
        }
        fd_set watched;
        FD_ZERO(&watched);
        FD_SET(fd, &watched);
        timeval timeout{timeout_ms / 1000, timeout_ms % 1000 * 1000};
        return select(fd + 1, &watched, nullptr, nullptr, &timeout);
    }

    int port_ = -1;
    int agent_ = -1;
    int epoll_ = -1;
    int sm_lid_ = 0;
    std::string call_ = "umad_recv";
    bool in_other_thread_ = false;
};

std::string time_all(const UmadPort& port, const std::vector<Request>& requests)
{
    const auto begun = std::chrono::steady_clock::now();
    const auto successes = std::ranges::count_if(requests, [&](const auto& request) { return port.succeeds(request); });
    const auto taken = std::chrono::steady_clock::now() - begun;
    return std::to_string(successes) + " " + std::to_string(taken / std::chrono::microseconds(1));
}

std::string ask_all(const UmadPort& port, std::istream& words)
{
    int thread_count = 1;
    words >> thread_count;
    const auto requests = read_all<Request>(words);

    std::string responses;
    std::mutex mutex;
    std::atomic<size_t> next = 0;
    const auto work = [&] {
        for (size_t i = next++; i < requests.size(); i = next++) {
            const auto response = port.ask(requests[i]);
            const std::lock_guard lock(mutex);
            responses += response;
        }
    };
    std::vector<std::thread> threads;
    for (int i = 1; i < thread_count; ++i)
        threads.emplace_back(work);
    work();
    for (auto& thread : threads)
        thread.join();
    return responses;
}

// The simulator's sockets stand for the device, which no program could lose this way.
bool belongs_to_ibsim(int fd)
{
    sockaddr_un address{};
    socklen_t size = sizeof address - 1;
    const char* name = getenv("IBSIM_SOCKNAME");
    return name && getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
           std::string_view(address.sun_path + 1).starts_with(name);
}

// Returns how many fds it took.
int take_foreign_fds(const UmadPort& port, int replacement)
{
    int taken = 0;
    for (int fd = STDERR_FILENO + 1; fd < FD_SETSIZE; ++fd) {
        if (fd == replacement || fcntl(fd, F_GETFD) < 0 || port.owns(fd) || belongs_to_ibsim(fd))
            continue;
        replacement < 0 ? close(fd) : dup2(replacement, fd);
        ++taken;
    }
    return taken;
}

std::string exec(std::istream& words)
{
    std::vector<std::string> arguments;
    for (std::string word; words >> word;)
        arguments.push_back(word);
    std::vector<char*> argv(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i)
        argv[i] = arguments[i].data();
    // ibsim names its sockets after the pid, so the next program can attach only if they are gone.
    for (int fd = STDERR_FILENO + 1; fd < FD_SETSIZE; ++fd)
        if (belongs_to_ibsim(fd))
            fcntl(fd, F_SETFD, FD_CLOEXEC);
    std::cout << "0" << std::endl;
    execvp(argv[0], argv.data());
    return std::strerror(errno);
}

UmadPort the_port;

// For a command whose reply is a number.
template <typename Function>
Handler number(Function function)
{
    return [function](std::istream& words) { return std::to_string(function(words)); };
}

int wait_with(std::istream& words)
{
    const auto call = next_word<std::string>(words);
    return the_port.wait_with(call, next_word<bool>(words));
}

int replace_fds(std::istream& words)
{
    return take_foreign_fds(the_port, open(next_word<std::string>(words).c_str(), O_RDWR | O_CREAT, 0600));
}

const Commands commands{
    {"open", number([](std::istream&) { return the_port.open(); })},
    {"close", number([](std::istream&) { return the_port.close(); })},
    {"register-sa", number([](std::istream&) { return the_port.register_for_sa(); })},
    {"unregister", number([](std::istream&) { return the_port.unregister(); })},
    {"wait-with", number(wait_with)},
    {"send", number([](std::istream& words) { return the_port.send(read_one<Request>(words)); })},
    {"receive", [](std::istream& words) { return the_port.receive(next_word<int>(words)); }},
    {"ask", [](std::istream& words) { return ask_all(the_port, words); }},
    {"time", [](std::istream& words) { return time_all(the_port, read_all<Request>(words)); }},
    {"readable", number([](std::istream&) { return the_port.poll_fd(0); })},
    {"replace-fds", number(replace_fds)},
    {"close-fds", number([](std::istream&) { return take_foreign_fds(the_port, -1); })},
    {"exec", exec},
};

} // namespace

int umad_port()
{
    return the_port.id();
}

void use_mad_agent(int agent)
{
    the_port.use_agent(agent);
}

} // namespace sacache::test
