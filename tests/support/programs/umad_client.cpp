// A plain libibumad program that knows nothing of sacache. It reads one command a line and answers each with one line.
//
//   open | close                 open the default port and register for the SA class, or close it
//   wait-with CALL THREAD        umad_recv, umad_poll, poll, select or epoll; THREAD 1 waits in a second thread
//   send REQUEST                 REQUEST is: LID (0 for the SM), P_Key index, timeout, retries, GRH GID, x and the MAD
//   receive TIMEOUT              prints a RESPONSE: umad_recv's result, the length, x and the whole buffer in hex
//   ask THREADS REQUEST...       sends and receives each in turn
//   time REQUEST...              the same in one thread, but prints only the successes and the microseconds taken
//   readable                     whether the port's fd polls readable now
//   in-child COMMAND             runs the command in a forked child
//   fork-sleeper                 prints the pid of a forked child that sleeps
//   daemonize                    goes on in a forked child, while the parent exits
//   replace-fds FILE             puts FILE in place of every fd that the program did not open itself
//   close-fds                    closes those fds
//   exec PROGRAM ARGUMENT...
#include "support/hex.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <iostream>
#include <mutex>
#include <poll.h>
#include <sstream>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace {

using namespace sacache::test;

constexpr int max_response = 4096;

struct Outgoing {
    int lid = 0;
    int pkey_index = 0;
    int timeout_ms = 0;
    int retries = 0;
    Bytes grh_destination;
    Bytes mad;
};

std::istream& operator>>(std::istream& words, Outgoing& request)
{
    std::string gid, hex;
    if (words >> request.lid >> request.pkey_index >> request.timeout_ms >> request.retries >> gid >> hex) {
        request.grh_destination = from_hex(gid);
        request.mad = from_hex(hex.substr(1));
    }
    return words;
}

bool is_asleep(pid_t thread)
{
    std::string stat;
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), stat);
    return stat.empty() || stat[stat.rfind(')') + 2] == 'S';
}

class SaPort {
public:
    int open()
    {
        umad_port_t attributes;
        if (const int error = umad_get_port(nullptr, 0, &attributes))
            return error;
        sm_lid_ = static_cast<int>(attributes.sm_lid);
        umad_release_port(&attributes);
        port_ = umad_open_port(nullptr, 0);
        agent_ = port_ < 0 ? port_ : umad_register(port_, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 1, nullptr);
        return std::min(agent_, 0);
    }

    int close() const { return umad_close_port(port_); }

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

    int send(const Outgoing& request) const
    {
        Bytes buffer(umad_size() + request.mad.size());
        std::copy(request.mad.begin(), request.mad.end(), buffer.data() + umad_size());
        umad_set_addr(buffer.data(), request.lid ? request.lid : sm_lid_, 1, 0, static_cast<int>(UMAD_QKEY));
        umad_set_pkey(buffer.data(), request.pkey_index);
        ib_mad_addr_t* address = umad_get_mad_addr(buffer.data());
        std::ranges::copy(request.grh_destination, address->gid);
        address->grh_present = request.grh_destination != Bytes(sizeof address->gid);
        return umad_send(port_, agent_, buffer.data(), static_cast<int>(request.mad.size()), request.timeout_ms,
                         request.retries);
    }

    // Whether the SA reports success. Nothing is formatted, so that this can be timed.
    bool succeeds(const Outgoing& request) const
    {
        alignas(ib_user_mad) uint8_t buffer[sizeof(ib_user_mad) + max_response];
        int length = max_response;
        return send(request) == 0 && umad_recv(port_, buffer, &length, request.timeout_ms) >= 0 &&
               umad_status(buffer) == 0 && static_cast<umad_hdr*>(umad_get_mad(buffer))->status == 0;
    }

    std::string receive(int timeout_ms) const
    {
        Bytes buffer(umad_size() + max_response);
        int length = max_response;
        // A wait that reports a MAD must be right: the read that follows does not block.
        int result = call_ == "umad_recv" ? 0 : wait(timeout_ms);
        if (result == 0)
            result = umad_recv(port_, buffer.data(), &length, call_ == "umad_recv" ? timeout_ms : 0);
        buffer.resize(result < 0 ? 0 : umad_size() + length);
        return std::to_string(result) + " " + std::to_string(length) + " x" + to_hex(buffer) + " ";
    }

    std::string ask(const Outgoing& request) const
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

std::vector<Outgoing> read_requests(std::istream& words)
{
    std::vector<Outgoing> requests;
    for (Outgoing request; words >> request;)
        requests.push_back(request);
    return requests;
}

std::string time_all(const SaPort& port, const std::vector<Outgoing>& requests)
{
    const auto begun = std::chrono::steady_clock::now();
    const auto successes = std::ranges::count_if(requests, [&](const auto& request) { return port.succeeds(request); });
    const auto taken = std::chrono::steady_clock::now() - begun;
    return std::to_string(successes) + " " + std::to_string(taken / std::chrono::microseconds(1));
}

std::string ask_all(const SaPort& port, std::istream& words)
{
    int thread_count = 1;
    words >> thread_count;
    const auto requests = read_requests(words);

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
int take_foreign_fds(const SaPort& port, int replacement)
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

template <typename Value>
Value next_word(std::istream& words)
{
    Value value{};
    words >> value;
    return value;
}

void obey(SaPort& port, std::istream& words)
{
    const auto command = next_word<std::string>(words);
    if (command == "open") {
        std::cout << port.open();
    } else if (command == "close") {
        std::cout << port.close();
    } else if (command == "wait-with") {
        const auto call = next_word<std::string>(words);
        std::cout << port.wait_with(call, next_word<bool>(words));
    } else if (command == "send") {
        std::cout << port.send(next_word<Outgoing>(words));
    } else if (command == "receive") {
        std::cout << port.receive(next_word<int>(words));
    } else if (command == "ask") {
        std::cout << ask_all(port, words);
    } else if (command == "time") {
        std::cout << time_all(port, read_requests(words));
    } else if (command == "readable") {
        std::cout << port.poll_fd(0);
    } else if (command == "in-child") {
        // Children end with _exit, because ibsim's exit handler would disconnect the parent.
        if (fork() == 0) {
            obey(port, words);
            _exit(0);
        }
        int status = 0;
        if (wait(&status) > 0 && status == 0)
            return;
        std::cout << "the child ended with wait status " << status;
    } else if (command == "fork-sleeper") {
        const pid_t child = fork();
        if (child == 0) {
            for (const int fd : {STDIN_FILENO, STDOUT_FILENO})
                close(fd);
            pause();
            _exit(0);
        }
        std::cout << child;
    } else if (command == "daemonize") {
        if (fork() > 0)
            _exit(0);
    } else if (command == "replace-fds") {
        std::cout << take_foreign_fds(port, open(next_word<std::string>(words).c_str(), O_RDWR | O_CREAT, 0600));
    } else if (command == "close-fds") {
        std::cout << take_foreign_fds(port, -1);
    } else if (command == "exec") {
        std::cout << exec(words);
    } else {
        std::cout << "unknown command " << command;
    }
    std::cout << std::endl;
}

} // namespace

int main() // NOLINT(bugprone-exception-escape): an abort is how a test learns of it.
{
    SaPort port;
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        obey(port, words);
    }
}
