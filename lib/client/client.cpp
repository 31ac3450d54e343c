#include "client/client.hpp"

#include "base/thread_guards.hpp"
#include "base/trace.hpp"

#include <cstdlib>
#include <strings.h>
#include <sys/resource.h>

namespace sacache {
namespace {

constexpr Millis pause_after_failure = 200;

// Sealed, so that the agent can map it without fear of SIGBUS.
Fd make_counters_file()
{
    // Growing past the limit would raise SIGXFSZ.
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < sizeof(ClientPage))
        return {};
    Fd file(memfd_create("sacache-counters", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || ftruncate(file.get(), sizeof(ClientPage)) != 0 ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return {};
    return file;
}

} // namespace

Mode mode_from_environment()
{
    const char* text = secure_getenv("SACACHE_MODE");
    if (!text || !*text || strcasecmp(text, "cached") == 0)
        return Mode::cached;
    if (strcasecmp(text, "off") == 0)
        return Mode::off;
    if (strcasecmp(text, "refresh") == 0)
        return Mode::refresh;
    if (strcasecmp(text, "observe") == 0)
        return Mode::observe;
    trace("SACACHE_MODE=%s is not cached, refresh, off or observe; using cached", text);
    return Mode::cached;
}

Client::Client(const PortState& port, Origin origin, Mode mode) : mode_(mode), port_(port)
{
    copy_text(caller_.program, program_invocation_short_name);
    caller_.origin = origin;
    caller_.is_this_process = true;
}

void Client::resync(Millis now)
{
    const bool was_live = std::exchange(live_, false);
    if (!was_live && now < next_sync_)
        return;
    const ErrnoCancelGuard errno_guard;
    ++view_;

    const bool same_table = cache_.is_open() && cache_.is_live(now) && cache_.reload();
    if (!same_table && !(directory_.open() && cache_.open(directory_.path(), port_.guid) && cache_.is_live(now))) {
        cache_.close();
        next_sync_ = now + pause_after_failure;
        return;
    }
    live_ = true;
    port_ = cache_.settings().port;
    caller_.user = geteuid();
    policy_ = CallerPolicy(cache_.settings().policy, caller_);
    // So that the agent sees our hits.
    if (!same_table)
        reach_agent(false);
}

Client::Plan Client::plan(const QueryKey& key) const
{
    const std::uint64_t service_id = key.path().service_id();
    Plan plan{.view = view_, .key = key, .service_ids = {service_id, service_id}};
    if (mode_ == Mode::observe)
        plan.at_best = Lookup::wire;
    if (!live_ || mode_ == Mode::observe)
        return plan;
    const Equivalence& equivalence = cache_.settings().equivalence;
    if (!equivalence.is_exact()) {
        plan.key = equivalence.shared_key(key);
        if (names_service_id(key))
            plan.service_ids = policy_.decided_alike(service_id, equivalence.service_ids.range_of(service_id));
    }
    const Decision decision = decide(key);
    const bool may_hit = decision.mode == Mode::cached && mode_ == Mode::cached;
    plan.at_best = decision.uses_wire() ? Lookup::wire : may_hit ? Lookup::hit : Lookup::miss;
    if (plan.at_best == Lookup::hit && cache_.settings().policy.traced.includes(caller_.user)) {
        plan.at_best = Lookup::traced_hit;
        plan.asked_qos = QosFields::of(key);
        plan.service_ids = {service_id, service_id};
    }
    plan.max_age = decision.max_age;
    plan.prepared = cache_.prepare(plan.key);
    return plan;
}

AgentLink::Reach Client::reach_agent(bool may_start)
{
    using Reach = AgentLink::Reach;
    if (link_.is_connected())
        return Reach::connected;
    const Millis now = coarse_now();
    if (now < next_connect_)
        return Reach::unavailable;

    const Reach reach = link_.connect(directory_, may_start);
    if (reach == Reach::soon || (reach == Reach::connected && say_hello()))
        return reach;
    link_.close();
    if (may_start) {
        trace("no agent in %s (%s); using the wire", directory_.path(), std::strerror(errno));
        next_connect_ = now + pause_after_failure;
    }
    return Reach::unavailable;
}

bool Client::say_hello()
{
    ++connection_number_;
    // A new page for each connection, so that no agent counts a hit twice.
    const Fd file = make_counters_file();
    counters_page_ = file ? Mapping(file.get(), sizeof(ClientPage), PROT_READ | PROT_WRITE) : Mapping();
    counters_ = counters_page_ ? &counters_page_.at<ClientPage>()->counters : &unshared_counters_;
    log_ = counters_page_ ? &counters_page_.at<ClientPage>()->log : nullptr;
    entries_logged_ = reminded_at_ = 0;
    return link_.say_hello(port_.guid, caller_.origin, file.get());
}

void Client::hang_up(Millis pause)
{
    link_.close();
    next_connect_ = coarse_now() + pause;
}

bool Client::agent_is_starting() const
{
    const Fd directory = directory_.open();
    return directory && RunDirectory::started_lately(directory.get(), precise_now());
}

void Client::after_fork_in_child()
{
    link_.close();
    counters_ = &unshared_counters_;
    log_ = nullptr;
    counters_page_ = Mapping();
    cache_.close();
    live_ = false;
    ++view_;
    retry_now();
}

} // namespace sacache
