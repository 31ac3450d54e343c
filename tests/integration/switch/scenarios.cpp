// switch-scenario NAME: a plain libibumad program that does something awkward, checks every response, and prints "ok".
#include "support/fake/programs/port.hpp"
#include "support/files.hpp"
#include "support/wait.hpp"

#include <atomic>
#include <csignal>
#include <fcntl.h>
#include <iostream>
#include <map>
#include <poll.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

namespace sacache::test {
namespace {

constexpr int hosts = 40;

void expect(bool condition, const char* what)
{
    if (condition)
        return;
    std::cerr << "expected " << what << '\n';
    _exit(1);
}

Request request_for(int host)
{
    return path_by_gid(rig_host(0).gid(), rig_host(host).gid());
}

void expect_path(const SaPort& port, int host)
{
    const Response response = port.ask(request_for(host));
    expect(response.ok() && bytes_of(response.path()) == bytes_of(path_between(rig_host(0), rig_host(host))),
           "the SA's path");
}

void expect_all_paths(const SaPort& port)
{
    for (int host = 0; host < hosts; ++host)
        expect_path(port, host);
}

// A thread that has gone to sleep in `wait`, which must not return by itself.
template <typename Wait>
std::thread sleeper(Wait wait)
{
    std::atomic<pid_t> id = 0;
    std::thread thread([&id, wait] {
        id = gettid();
        wait();
    });
    expect(eventually(
               [&] { return id && contains(read_file("/proc/self/task/" + std::to_string(id) + "/stat"), ") S "); }),
           "the thread to sleep");
    return thread;
}

// Hits, misses and other traffic from three threads, taken by three that each wait in their own way.
void crowd()
{
    constexpr int each = 600;
    constexpr uint16_t unknown_attribute = 0x7777;
    const SaPort port;
    std::vector<std::atomic<int>> responses(3 * each);
    std::atomic<int> left = 3 * each;
    const auto take = [&](int timeout_ms) {
        const Response response = port.receive(timeout_ms);
        if (response.result < 0)
            return;
        expect(response.header().status == 0 && response.ok() == (response.tid() % 10 != 0), "the SA's answer");
        ++responses.at(response.tid());
        --left;
    };
    const auto receive = [&](int way) {
        pollfd watched{way == 2 ? umad_get_fd(port.id()) : -1, POLLIN, 0};
        while (left > 0) {
            if (way == 0)
                take(20);
            else if (way == 1 ? umad_poll(port.id(), 20) == 0 : poll(&watched, 1, 20) == 1)
                take(0);
        }
    };
    const auto send = [&](int first) {
        for (int tid = first; tid < first + each; ++tid) {
            Request request = tid % 10 ? request_for(tid % 200) : sa_request(UMAD_METHOD_GET, unknown_attribute);
            request.mad.mad_hdr.tid = htobe64(tid);
            expect(port.send(request) == 0, "the send to succeed");
        }
    };
    std::vector<std::jthread> threads;
    for (int i = 0; i < 3; ++i) {
        threads.emplace_back(receive, i);
        threads.emplace_back(send, i * each);
    }
    threads.clear();
    expect(std::ranges::all_of(responses, [](const auto& count) { return count == 1; }), "each response once");
    expect(port.receive(0).result == -EAGAIN, "nothing more");
}

void ports_come_and_go()
{
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int i = 0; i < 4; ++i)
        threads.emplace_back([] {
            for (int round = 0; round < 10; ++round) {
                const SaPort port;
                if (round % 2)
                    umad_get_fd(port.id());
                expect_all_paths(port);
                port.send(request_for(100 + round));
            }
        });
}

void cancelled_waiter()
{
    const SaPort port;
    expect_all_paths(port);
    std::thread waiter = sleeper([&] { umad_poll(port.id(), -1); });
    pthread_cancel(waiter.native_handle());
    waiter.join();
    expect_all_paths(port);
    expect_path(port, 100);
}

void exit_under_waiter()
{
    static const auto* port = new SaPort;
    sleeper([] { umad_poll(port->id(), -1); }).detach();
    port->send(request_for(100));
}

void interrupted_waiter()
{
    const SaPort port;
    expect_all_paths(port);
    struct sigaction action {};
    action.sa_handler = [](int) {};
    sigaction(SIGUSR1, &action, nullptr);
    std::atomic<bool> interrupted = false;
    std::thread waiter = sleeper([&] {
        expect(umad_poll(port.id(), -1) == -EIO && errno == EINTR, "the wait to be interrupted");
        interrupted = true;
    });
    expect(eventually([&] { return interrupted || pthread_kill(waiter.native_handle(), SIGUSR1) != 0; }), "its end");
    waiter.join();
}

// libibumad's send is one write, so programs do call it from handlers, which can land inside a call of ours.
void sends_from_signal_handler()
{
    static const SaPort port;
    static Bytes umad = port.addressed(request_for(1));
    static std::atomic<int> sent = 0;
    expect_all_paths(port);
    struct sigaction action {};
    action.sa_handler = [](int) {
        const int saved = errno;
        reinterpret_cast<umad_hdr*>(umad.data() + sizeof(ib_user_mad))->tid = htobe64(1'000'000'000 + sent);
        sent += umad_send(port.id(), port.agent(), umad.data(), mad_size, 30'000, 0) == 0;
        errno = saved;
    };
    sigaction(SIGALRM, &action, nullptr);
    itimerval timer{{0, 500}, {0, 500}};
    setitimer(ITIMER_REAL, &timer, nullptr);

    Bytes own = port.addressed(request_for(2));
    Bytes response(sizeof(ib_user_mad) + mad_size);
    int outstanding = 0;
    const auto take = [&](int timeout_ms) {
        int length = mad_size;
        return umad_recv(port.id(), response.data(), &length, timeout_ms) >= 0;
    };
    for (uint64_t tid = 0; sent < 200; ++tid) {
        reinterpret_cast<umad_hdr*>(own.data() + sizeof(ib_user_mad))->tid = htobe64(tid);
        outstanding += umad_send(port.id(), port.agent(), own.data(), mad_size, 30'000, 0) == 0;
        outstanding -= take(0);
    }
    timer = {};
    setitimer(ITIMER_REAL, &timer, nullptr);
    for (outstanding += sent; outstanding > 0; --outstanding)
        expect(take(30'000), "a response to every send");
    expect(!take(0), "nothing more");
}

void forks_beside_busy_threads()
{
    const SaPort shared;
    expect_all_paths(shared);
    // Once busy it allocates nothing, because a child can inherit a lock of ASan's allocator.
    std::atomic<bool> is_busy = false;
    const std::jthread busy([&](const std::stop_token& stop) {
        const SaPort own;
        expect_path(own, 1);
        Bytes request = own.addressed(request_for(1));
        Response response{.length = mad_size, .buffer = Bytes(request.size())};
        const Bytes expected = bytes_of(path_between(rig_host(0), rig_host(1)));
        for (; !stop.stop_requested(); is_busy = true) {
            std::ranges::fill(response.buffer, 0);
            expect(umad_send(own.id(), own.agent(), request.data(), mad_size, 30'000, 0) == 0, "the send to succeed");
            response.result = umad_recv(own.id(), response.buffer.data(), &response.length, 30'000);
            const ibv_path_record path = response.path();
            expect(response.ok() && std::memcmp(&path, expected.data(), sizeof path) == 0, "the SA's path");
        }
    });
    expect(eventually([&] { return is_busy.load(); }), "the thread to begin");
    for (int round = 0; round < 20; ++round) {
        const pid_t child = fork();
        if (child == 0) {
            expect_path(shared, 2);
            _exit(0);
        }
        int status = -1;
        expect(waitpid(child, &status, 0) == child && status == 0, "the child to get its path");
    }
}

void sees_no_child()
{
    static std::atomic<bool> signalled = false;
    std::signal(SIGCHLD, [](int) { signalled = true; });
    expect_all_paths(SaPort());
    expect(!signalled && waitpid(-1, nullptr, WNOHANG | __WALL) == -1 && errno == ECHILD, "no child");
}

void out_of_descriptors()
{
    rlimit before{};
    getrlimit(RLIMIT_NOFILE, &before);
    // One more each time, so that each of sacache's own is in turn the one that fails.
    for (int spare = 0; spare < 14; ++spare) {
        const SaPort port;
        const int next = dup(0);
        close(next);
        const rlimit limit{static_cast<rlim_t>(next + spare / 2), before.rlim_max};
        setrlimit(RLIMIT_NOFILE, &limit);
        expect(spare % 2 == 0 || umad_get_fd(port.id()) >= 0, "a descriptor to wait on");
        for (const int host : {1, 2 + spare})
            expect(port.ask(request_for(host)).ok(), "a path");
        setrlimit(RLIMIT_NOFILE, &before);
    }
}

// What only the caller's buffers and registrations show of a query that repeats a hit.
void repeats_hits()
{
    const SaPort port;
    const auto hit_twice = [&] {
        for (int i = 0; i < 3; ++i)
            expect_path(port, 1);
    };
    hit_twice();
    Bytes umad = port.addressed(request_for(1));
    std::thread([&] {
        errno = EDOM;
        expect(umad_send(port.id(), port.agent(), umad.data(), mad_size, 1000, 0) == 0 && errno == 0, "errno to be 0");
    }).join();
    int length = mad_size - 1;
    expect(umad_recv(port.id(), umad.data(), &length, 0) == -EINVAL, "a short buffer to be refused");
    expect(port.receive(0).has_record(), "the response to stay queued");

    // sacache marks the requests that it means for the wire.
    hit_twice();
    umad = port.addressed(request_for(1));
    umad_get_mad_addr(umad.data())->reserved[0] = 0xa7;
    expect(umad_send(port.id(), port.agent(), umad.data(), mad_size, 30'000, 0) == 0, "the send to succeed");
    expect(port.receive(-1).has_record(), "the SA's path");

    hit_twice();
    std::thread waiter = sleeper([&] { expect(port.receive(30'000).has_record(), "a hit to wake the waiter"); });
    port.send(request_for(1));
    waiter.join();
    hit_twice();
    pollfd watched{umad_get_fd(port.id()), POLLIN, 0};
    for (int i = 0; i < 3; ++i)
        expect(port.send(request_for(1)) == 0 && poll(&watched, 1, 0) == 1 && port.receive(0).has_record(),
               "a hit to make the descriptor readable");
}

void unregisters_after_hits()
{
    const SaPort port;
    for (int i = 0; i < 3; ++i)
        expect_path(port, 1);
    umad_unregister(port.id(), port.agent());
    expect(port.send(request_for(1)) == -EIO, "a send by an unregistered agent to fail");
}

void watched_after_closing_strangers()
{
    const SaPort port;
    pollfd watched{umad_get_fd(port.id()), POLLIN, 0};
    expect_all_paths(port);
    for (int fd = 3; fd < 64; ++fd)
        if (fd != port.id() && fd != watched.fd)
            close(fd);
    for (const int host : {1, 100}) {
        expect(port.send(request_for(host)) == 0 && poll(&watched, 1, 30'000) == 1, "the descriptor to be readable");
        expect(port.receive(0).ok(), "a response");
    }
}

} // namespace
} // namespace sacache::test

int main(int count, char** arguments)
try {
    using namespace sacache::test;
    const std::map<std::string, void (*)()> scenarios{
        {"crowd", crowd},
        {"ports-come-and-go", ports_come_and_go},
        {"cancelled-waiter", cancelled_waiter},
        {"exit-under-waiter", exit_under_waiter},
        {"interrupted-waiter", interrupted_waiter},
        {"sends-from-signal-handler", sends_from_signal_handler},
        {"forks-beside-busy-threads", forks_beside_busy_threads},
        {"sees-no-child", sees_no_child},
        {"out-of-descriptors", out_of_descriptors},
        {"repeats-hits", repeats_hits},
        {"unregisters-after-hits", unregisters_after_hits},
        {"watched-after-closing-strangers", watched_after_closing_strangers},
    };
    scenarios.at(count == 2 ? arguments[1] : "")();
    std::cout << "ok\n";
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
