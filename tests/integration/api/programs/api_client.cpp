// A program that uses the C API by remote control. Each line is a command and its arguments, with structs in hex; each
// reply is a result and, in hex, whatever else the call gave. api/remote.hpp is the other end.
#include "support/hex.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <iostream>
#include <iterator>
#include <linux/seccomp.h>
#include <poll.h>
#include <sacache/sacache.h>
#include <sstream>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace sacache::test;

namespace {

thread_local int allocations = 0;
sacache_port* port = nullptr;
std::thread background;
std::string background_reply;

template <class T>
std::vector<T> read_all(std::istream& words)
{
    std::string hex;
    words >> hex;
    const Bytes bytes = from_hex(hex);
    std::vector<T> values(bytes.size() / sizeof(T));
    std::copy_n(bytes.data(), values.size() * sizeof(T), reinterpret_cast<uint8_t*>(values.data()));
    return values;
}

template <class T>
T read_one(std::istream& words)
{
    return read_all<T>(words).at(0);
}

template <class T>
std::string reply(int result, const T* values, size_t count = 1)
{
    return std::to_string(result) + " " + to_hex({reinterpret_cast<const uint8_t*>(values), count * sizeof(T)});
}

std::string reply(int result, const std::string& text = "")
{
    return reply(result, text.data(), text.size());
}

std::string resolve_batch(const std::vector<sacache_query>& queries)
{
    std::vector<ibv_path_record> paths(queries.size());
    std::vector<int> results(queries.size());
    const int count = sacache_resolve_batch(port, queries.data(), queries.size(), paths.data(), results.data());
    std::vector<sacache_event> outcomes(queries.size());
    for (size_t i = 0; i < queries.size(); ++i)
        outcomes[i] = {.result = results[i], .path = paths[i]};
    return reply(count, outcomes.data(), outcomes.size());
}

// Returns how many answers were missing, or were another query's.
int resolve_in_threads(const std::vector<sacache_query>& queries)
{
    std::atomic<int> wrong = 0;
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (size_t first = 0; first < 8; ++first)
        threads.emplace_back([&, first] {
            for (size_t step = 0; step < 20 * queries.size(); ++step) {
                const sacache_query& query = queries[(first * 31 + step) % queries.size()];
                ibv_path_record path;
                wrong += sacache_resolve(port, &query, &path) < 0 ||
                         path.dgid.global.interface_id != query.path.dgid.global.interface_id;
            }
        });
    threads.clear();
    return wrong;
}

// Any system call but the last two kills the thread, and then there is no reply.
[[noreturn]] void hit_sealed(const std::vector<sacache_query>& queries)
{
    ibv_path_record path;
    bool all_hit = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0;
    allocations = 0;
    for (const sacache_query& query : queries)
        all_hit = all_hit && sacache_resolve(port, &query, &path) == SACACHE_HIT &&
                  sacache_submit(port, &query, nullptr, &path) == SACACHE_HIT;
    syscall(SYS_write, STDOUT_FILENO, !all_hit ? "1 \n" : allocations ? "2 \n" : "0 \n", 3);
    for (;;)
        syscall(SYS_exit, 0);
}

// The descriptor must be readable when, and only when, there is an event.
std::string next_event(int timeout_ms)
{
    pollfd watched{sacache_get_fd(port), POLLIN, 0};
    const timespec timeout{timeout_ms / 1000, timeout_ms % 1000 * 1'000'000L};
    if (ppoll(&watched, 1, &timeout, nullptr) != 1)
        return reply(-ETIME);
    sacache_event event{sizeof event};
    const int result = sacache_get_event(port, &event);
    return reply(result, &event);
}

std::string warm(std::istream& words)
{
    auto request = read_one<sacache_warm_request>(words);
    const std::vector<std::string> names(std::istream_iterator<std::string>(words), {});
    std::vector<const char*> pointers;
    pointers.reserve(names.size());
    for (const std::string& name : names)
        pointers.push_back(name.c_str());
    request.destinations = pointers.data();
    request.destination_count = pointers.size();

    struct Heard {
        bool cancels;
        std::string text;
    } heard{request.context != nullptr, ""};
    request.context = &heard;
    request.progress = [](void* context, unsigned done, unsigned total) -> int {
        static_cast<Heard*>(context)->text += std::to_string(done) + " of " + std::to_string(total) + "\n";
        return static_cast<Heard*>(context)->cancels;
    };
    request.problem = [](void* context, const char* text) { static_cast<Heard*>(context)->text += text; };
    const int result = sacache_warm(port, &request);
    return reply(result, heard.text);
}

std::string obey(std::istream& words);

std::string obey_in_child(std::istream& words)
{
    const pid_t child = fork();
    if (child == 0) {
        for (std::string line; std::getline(words >> std::ws, line, ';');) {
            std::istringstream command(line);
            std::cout << obey(command) << std::endl;
        }
        _exit(-sacache_close(port));
    }
    int status = -1;
    waitpid(child, &status, 0);
    return reply(status);
}

std::string obey(std::istream& words)
{
    std::string command;
    words >> command;
    ibv_path_record path{};
    if (command == "open") {
        const auto options = read_one<sacache_options>(words);
        return reply(sacache_open(&options, &port));
    }
    if (command == "close")
        return reply(sacache_close(port));
    if (command == "resolve" || command == "submit" || command == "submit-for-event") {
        const auto query = read_one<sacache_query>(words);
        errno = EDOM;
        const int result = command == "resolve" ? sacache_resolve(port, &query, &path)
                                                : sacache_submit(port, &query, read_one<void*>(words),
                                                                 command == "submit" ? &path : nullptr);
        return reply(errno == EDOM ? result : -EDOM, &path);
    }
    if (command == "batch")
        return resolve_batch(read_all<sacache_query>(words));
    if (command == "threads")
        return reply(resolve_in_threads(read_all<sacache_query>(words)));
    if (command == "sealed")
        hit_sealed(read_all<sacache_query>(words));
    if (command == "event")
        return next_event(read_one<int>(words));
    if (command == "watch-path") {
        const auto query = read_one<sacache_query>(words);
        void* context = read_one<void*>(words);
        const auto in_use = read_all<ibv_path_record>(words);
        return reply(sacache_watch_path(port, &query, in_use.empty() ? nullptr : in_use.data(), context));
    }
    if (command == "watch-group") {
        const auto in_use = read_one<umad_sa_mcmember_record>(words);
        return reply(sacache_watch_group(port, &in_use, read_one<void*>(words)));
    }
    if (command == "unwatch")
        return reply(sacache_unwatch(port, read_one<void*>(words)));
    if (command == "invalidate")
        return reply(sacache_invalidate(port, read_all<ibv_path_record>(words).data()));
    if (command == "join" || command == "leave") {
        const auto membership = read_one<sacache_membership>(words);
        umad_sa_mcmember_record granted{};
        const int result =
            command == "join" ? sacache_join(port, &membership, &granted) : sacache_leave(port, &membership);
        return reply(result, &granted);
    }
    if (command == "counters") {
        sacache_counters counters{sizeof counters};
        const int result = sacache_get_counters(port, &counters);
        return reply(result, &counters);
    }
    if (command == "warm")
        return warm(words);
    if (command == "become")
        return reply(setuid(read_one<uid_t>(words)));
    if (command == "child")
        return obey_in_child(words);
    if (command == "begin") {
        std::string rest;
        std::getline(words, rest);
        background = std::thread([rest] {
            std::istringstream line(rest);
            background_reply = obey(line);
        });
        return reply(0);
    }
    if (command == "finish")
        return background.join(), background_reply;
    throw std::runtime_error("unknown command " + command);
}

} // namespace

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
extern "C" void* __libc_malloc(size_t size);
extern "C" void* malloc(size_t size) noexcept
{
    ++allocations;
    return __libc_malloc(size);
}
#endif

int main() // NOLINT(bugprone-exception-escape): an abort is how a test learns of it.
{
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        std::cout << obey(words) << std::endl;
    }
}
