// Watching paths and groups.
#include "api/path_lookup.hpp"
#include "base/thread_guards.hpp"

using namespace sacache;

namespace {

template <class Change>
int change_watches(sacache_port* port, Change change)
{
    if (!port)
        return -EINVAL;
    const ErrnoCancelGuard errno_guard;
    const LockGuard held(Session::of(port).lock());
    return held ? change(Session::of(port).watches()) : -EDEADLK;
}

} // namespace

int sacache_watch_path(sacache_port* port, const sacache_query* query, const ibv_path_record* in_use, void* context)
{
    if (const int error = check_query(query))
        return error;
    return change_watches(port, [&](Watches& watches) { return watches.add_path(*query, in_use, context); });
}

int sacache_watch_group(sacache_port* port, const umad_sa_mcmember_record* in_use, void* context)
{
    return change_watches(port,
                          [&](Watches& watches) { return in_use ? watches.add_group(*in_use, context) : -EINVAL; });
}

int sacache_unwatch(sacache_port* port, void* context)
{
    return change_watches(port, [&](Watches& watches) { return watches.remove(context); });
}
