// The client's commands for the C API. Arguments are structs in hex; each reply is a result and, in hex, whatever else
// the call gave. integration/api/remote.hpp is the other end.
#include "support/client/commands.hpp"

#include <atomic>
#include <iterator>
#include <linux/seccomp.h>
#include <poll.h>
#include <sacache/sacache.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

namespace sacache::test {
namespace {

thread_local int allocations = 0;
sacache_port* port = nullptr;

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

std::string open_port(std::istream& words)
{
    const auto options = read_one<sacache_options>(words);
    return reply(sacache_open(&options, &port));
}

// For a call that takes a query and gives a path. It must keep errno.
template <typename Call>
Handler with_query(Call call)
{
    return [call](std::istream& words) {
        const auto query = read_one<sacache_query>(words);
        const auto context = read_all<void*>(words);
        ibv_path_record path{};
        errno = EDOM;
        const int result = call(query, context.empty() ? nullptr : context[0], path);
        return reply(errno == EDOM ? result : -EDOM, &path);
    };
}

std::string watch_path(std::istream& words)
{
    const auto query = read_one<sacache_query>(words);
    void* context = read_one<void*>(words);
    const auto in_use = read_all<ibv_path_record>(words);
    return reply(sacache_watch_path(port, &query, in_use.empty() ? nullptr : in_use.data(), context));
}

std::string watch_group(std::istream& words)
{
    const auto in_use = read_one<umad_sa_mcmember_record>(words);
    return reply(sacache_watch_group(port, &in_use, read_one<void*>(words)));
}

std::string join(std::istream& words)
{
    const auto membership = read_one<sacache_membership>(words);
    umad_sa_mcmember_record granted{};
    const int result = sacache_join(port, &membership, &granted);
    return reply(result, &granted);
}

std::string counters(std::istream&)
{
    sacache_counters values{sizeof values};
    const int result = sacache_get_counters(port, &values);
    return reply(result, &values);
}

const Commands commands{
    {"open", open_port},
    {"close", [](std::istream&) { return reply(sacache_close(port)); }},
    {"resolve", with_query([](auto& query, void*, auto& path) { return sacache_resolve(port, &query, &path); })},
    {"submit",
     with_query([](auto& query, void* context, auto& path) { return sacache_submit(port, &query, context, &path); })},
    {"submit-for-event",
     with_query([](auto& query, void* context, auto&) { return sacache_submit(port, &query, context, nullptr); })},
    {"batch", [](std::istream& words) { return resolve_batch(read_all<sacache_query>(words)); }},
    {"threads", [](std::istream& words) { return reply(resolve_in_threads(read_all<sacache_query>(words))); }},
    {"sealed", [](std::istream& words) -> std::string { hit_sealed(read_all<sacache_query>(words)); }},
    {"event", [](std::istream& words) { return next_event(read_one<int>(words)); }},
    {"watch-path", watch_path},
    {"watch-group", watch_group},
    {"unwatch", [](std::istream& words) { return reply(sacache_unwatch(port, read_one<void*>(words))); }},
    {"invalidate",
     [](std::istream& words) { return reply(sacache_invalidate(port, read_all<ibv_path_record>(words).data())); }},
    {"join", join},
    {"leave",
     [](std::istream& words) { return reply(sacache_leave(port, read_all<sacache_membership>(words).data())); }},
    {"counters", counters},
    {"warm", warm},
};

} // namespace
} // namespace sacache::test

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
extern "C" void* __libc_malloc(size_t size);
extern "C" void* malloc(size_t size) noexcept
{
    ++sacache::test::allocations;
    return __libc_malloc(size);
}
#endif
