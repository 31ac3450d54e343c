// Resolving paths.
#include "api/countdown.hpp"
#include "api/path_lookup.hpp"
#include "base/thread_guards.hpp"

#include <climits>
#include <new>

namespace sacache {
namespace {

// Where an outcome goes: to a blocked caller, or into an event.
struct Recipient {
    ibv_path_record* path;
    int* result;
    Countdown* countdown = nullptr;
    Event* event = nullptr;
};

struct PathRequest final : ApiRequest {
    Recipient recipient;

    void end(int outcome, MadView response) override
    {
        *recipient.result = outcome;
        if (*recipient.result == SACACHE_FETCHED)
            *recipient.path = response.record<ibv_path_record>();
        if (recipient.event)
            session->events().push(*recipient.event);
        else
            recipient.countdown->finish_one();
        delete this;
    }
};

// Needs the lock. Zero if the recipient will hear.
int fetch_path(Session& session, const sacache_query& query, Way way, Millis due, const Recipient& recipient)
{
    QueryKey key;
    if (!make_key(session, query, key))
        return -EINVAL;
    auto* request = new (std::nothrow) PathRequest;
    if (!request)
        return -ENOMEM;
    request->submission = submission_for(key, query.mode, max_age_of(query));
    request->due = due;
    request->is_turned_off = query.mode == SACACHE_OFF;
    request->recipient = recipient;
    const int error = session.start(*request, way);
    if (error)
        delete request;
    return error;
}

[[gnu::noinline]] int try_cache(Session& session, const sacache_query& query, ibv_path_record& path, Way& way)
{
    const LockGuard held(session.lock());
    return held ? look_up_path(session, query, path, way) : -EDEADLK;
}

// The misses of one blocking call.
class Fetches {
public:
    explicit Fetches(Session& session) : visit_(session), session_(session) {}
    Fetches(const Fetches&) = delete;
    Fetches& operator=(const Fetches&) = delete;
    ~Fetches() { countdown_.wait_until_at_most(0); }

    void add(const sacache_query& query, Way way, ibv_path_record& path, int& result)
    {
        // Bounds the memory of a long batch, whose later queries may well be hits by the time they are looked up.
        constexpr std::size_t max_unfinished = 256;
        countdown_.wait_until_at_most(max_unfinished);
        const LockGuard held(session_.lock());
        if (const int error =
                fetch_path(session_, query, way, due_after(query.timeout_ms, began_), {&path, &result, &countdown_}))
            result = error;
        else
            countdown_.add();
    }

private:
    ErrnoCancelGuard errno_guard_;
    Session::Visit visit_;
    Session& session_;
    Millis began_ = precise_now();
    Countdown countdown_;
};

[[gnu::noinline]] int wait_for_path(Session& session, const sacache_query& query, Way way, ibv_path_record& path)
{
    int result = 0;
    Fetches(session).add(query, way, path, result);
    return result;
}

[[gnu::noinline]] int resolve_slowly(sacache_port* port, const sacache_query* query, ibv_path_record* path)
{
    if (const int error = port && path ? check_query(query) : -EINVAL) [[unlikely]]
        return error;
    Way way{};
    const int result = try_cache(Session::of(port), *query, *path, way);
    return result == SACACHE_PENDING ? wait_for_path(Session::of(port), *query, way, *path) : result;
}

[[gnu::noinline]] std::size_t answer_run(Session& session, const sacache_query* queries, std::size_t count,
                                         ibv_path_record* paths, int* results)
{
    // The lock is held, and the clock and the table's state are read once, for some microseconds' worth.
    constexpr std::size_t max_run = 256;
    const std::size_t done = answer_repeated(session, {queries, std::min(count, max_run)}, paths);
    std::fill_n(results, done, SACACHE_HIT);
    return done;
}

[[gnu::noinline]] int submit_for_event(Session& session, const sacache_query& query, void* context,
                                       std::optional<Way> way, const ibv_path_record& hit)
{
    const ErrnoCancelGuard errno_guard;
    auto* event = new (std::nothrow) Event;
    if (!event)
        return -ENOMEM;
    sacache_event& body = event->body;
    body.type = SACACHE_EVENT_RESOLVED;
    body.context = context;

    const LockGuard held(session.lock());
    if (!way) {
        body.result = SACACHE_HIT;
        body.path = hit;
        session.events().push(*event);
    } else if (const int error = fetch_path(session, query, *way, due_after(query.timeout_ms),
                                            {&body.path, &body.result, nullptr, event})) {
        delete event;
        return error;
    }
    return SACACHE_PENDING;
}

} // namespace
} // namespace sacache

using namespace sacache;

int sacache_resolve(sacache_port* port, const sacache_query* query, ibv_path_record* path)
{
    if (port && query && path && answer_repeated(Session::of(port), *query, *path)) [[likely]]
        return SACACHE_HIT;
    return resolve_slowly(port, query, path);
}

int sacache_resolve_batch(sacache_port* port, const sacache_query* queries, size_t count, ibv_path_record* paths,
                          int* results)
{
    if (!port || !paths || !results || count > INT_MAX || !queries)
        return -EINVAL;
    if (const int error = count ? check_input(queries) : 0)
        return error;

    Session& session = Session::of(port);
    std::optional<Fetches> fetches;
    Way way{};
    std::size_t repeated = 0;
    for (std::size_t i = 0; i < count; ++i) {
        if (queries->size == sizeof *queries)
            if (const std::size_t done = answer_run(session, queries + i, count - i, paths + i, results + i)) {
                repeated += done;
                i += done - 1;
                continue;
            }
        // The caller's header decides how far apart they are.
        const auto* query =
            reinterpret_cast<const sacache_query*>(reinterpret_cast<const char*>(queries) + i * queries->size);
        const int error = query->size == queries->size ? check_query(query) : -EINVAL;
        results[i] = error ? error : try_cache(session, *query, paths[i], way);
        if (results[i] == SACACHE_PENDING) [[unlikely]]
            (fetches ? *fetches : fetches.emplace(session)).add(*query, way, paths[i], results[i]);
    }
    fetches.reset();
    if (repeated == count)
        return static_cast<int>(count);
    return static_cast<int>(std::count_if(results, results + count, [](int result) { return result >= 0; }));
}

int sacache_submit(sacache_port* port, const sacache_query* query, void* context, ibv_path_record* path)
{
    if (port && query && path && answer_repeated(Session::of(port), *query, *path)) [[likely]]
        return SACACHE_HIT;
    if (const int error = port ? check_query(query) : -EINVAL) [[unlikely]]
        return error;
    ibv_path_record for_event;
    Way way{};
    const int result = try_cache(Session::of(port), *query, path ? *path : for_event, way);
    if (result < 0 || (result == SACACHE_HIT && path))
        return result;
    return submit_for_event(Session::of(port), *query, context,
                            result == SACACHE_HIT ? std::nullopt : std::optional(way), for_event);
}
