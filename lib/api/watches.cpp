#include "api/watches.hpp"

#include "api/path_lookup.hpp"

#include <new>

namespace sacache {
namespace {

// For changes that raise no trap: only a lookup can be an audit.
constexpr Millis recheck_interval = 30'000;
constexpr Millis first_pause_after_failure = 500;
constexpr Millis agent_call_interval = 1'000;
constexpr std::size_t max_checks = 128;

// Without what belongs to one member, or depends on the method.
RecordWords group_fields(umad_sa_mcmember_record record)
{
    std::ranges::fill(record.portgid, 0);
    umad_sa_mcm_set_join_state(&record, 0);
    for (std::uint8_t* field : {&record.mtu, &record.rate, &record.pkt_life})
        *field = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, *field);
    RecordWords words{};
    std::memcpy(words.data(), &record, offsetof(umad_sa_mcmember_record, proxy_join));
    return words;
}

// So that the ranks of a job do not ask in step.
Millis shortly_before(Millis span)
{
    return span - static_cast<Millis>(hash_bytes(bytes_of(precise_now()), getpid()) % (span / 4));
}

} // namespace

struct Watches::Check final : ApiRequest {
    // Null once it is watched no more.
    Watched* watched = nullptr;

    void end(int outcome, MadView response) override
    {
        Watches& watches = session->watches();
        // Others may be waiting for their turn.
        if (--watches.checks_ == max_checks / 2)
            watches.wake_at_ = 0;
        if (watched)
            watches.checked(*watched, outcome, response);
        delete this;
    }
};

int Watches::add_path(const sacache_query& query, const ibv_path_record* in_use, void* context)
{
    Watched watched{.mask = query.mask, .asked = load<RecordWords>(&query.path), .context = context};
    if (in_use)
        watched.known = load<RecordWords>(in_use);
    return add(watched);
}

int Watches::add_group(const umad_sa_mcmember_record& in_use, void* context)
{
    const RecordWords fields = group_fields(in_use);
    if (!load<Gid>(in_use.mgid).is_multicast())
        return -EINVAL;
    return add(
        {.is_path = false, .mask = UMAD_SA_MCM_COMP_MASK_MGID, .asked = fields, .context = context, .known = fields});
}

int Watches::add(const Watched& watched)
{
    if (!key_of(watched))
        return -EINVAL;
    if (!session_.start_helper())
        return -EAGAIN;
    auto* added = new (std::nothrow) Watched(watched);
    if (!added)
        return -ENOMEM;
    watched_.push_back(*added);
    (added->is_path ? interest_.paths : interest_.groups) = 1;
    wake_at_ = 0;
    session_.wake_helper();
    return 0;
}

int Watches::remove(const void* context)
{
    const std::size_t before = watched_.size();
    watched_.remove_and_dispose_if([&](const Watched& watched) { return watched.context == context; },
                                   [](Watched* watched) {
                                       if (watched->check)
                                           watched->check->watched = nullptr;
                                       delete watched;
                                   });
    session_.events().drop_changes_of(context);
    if (empty()) {
        interest_ = {};
        tell_agent();
    }
    return watched_.size() < before ? 0 : -ENOENT;
}

void Watches::clear()
{
    watched_.clear_and_dispose([](Watched* watched) { delete watched; });
    interest_ = told_ = {};
}

void Watches::pump()
{
    if (empty())
        return;
    tell_agent();
    const Millis now = precise_now();
    if (now < wake_at_)
        return;
    wake_at_ = forever;
    for (Watched& watched : watched_)
        if (!watched.check && watched.check_at <= now)
            check(watched, now);
        else if (!watched.check)
            wake_at_ = std::min(wake_at_, watched.check_at);
}

// The helper runs this at least once a second, and so reconnects to a lost agent.
void Watches::tell_agent()
{
    Client& client = session_.client();
    if (bypasses_cache(client.mode()))
        return;
    if (!client.link().is_connected()) {
        const Millis now = precise_now();
        if (empty() || now < next_call_)
            return;
        next_call_ = now + agent_call_interval;
        if (client.reach_agent(true) != AgentLink::Reach::connected)
            return;
    }
    if ((told_on_ != client.connection_number() || told_ != interest_) &&
        client.link().send({MessageType::watch, 0, bytes_of(interest_)}) == Transfer::done) {
        told_ = interest_;
        told_on_ = client.connection_number();
    }
}

void Watches::dropped(Bytes gids)
{
    const auto names = [&](const Gid& gid) {
        for (std::size_t at = 0; at + sizeof gid <= gids.size(); at += sizeof gid)
            if (load<Gid>(&gids[at]).guid() == gid.guid())
                return true;
        return gids.empty();
    };
    for (Watched& watched : watched_) {
        const bool has_gid = !watched.is_path || (watched.mask & path_mask::dgid);
        const Gid gid = watched.is_path ? PathView(watched.asked).dgid() : load<Gid>(watched.asked.data());
        const bool is_named = !has_gid || names(gid);
        // What is not cached costs a query to check. What is may have gone under another of its port's GIDs.
        if (watched.check)
            watched.check_again = watched.check_again || is_named;
        else if (is_named || (watched.known != RecordWords{} && watched.is_cacheable))
            schedule(watched, 0);
    }
}

std::optional<QueryKey> Watches::key_of(const Watched& watched)
{
    QueryKey key;
    const Route route = session_.client().port().default_route();
    const bool made =
        watched.is_path
            ? make_key(session_, {.mask = watched.mask, .path = load<ibv_path_record>(&watched.asked)}, key)
            : session_.keys().make(watched.mask, QueryKey::pack(route, UMAD_SA_ATTR_MCMEMBER_REC, UMAD_METHOD_GET),
                                   watched.asked.data(), key);
    return made ? std::optional(key) : std::nullopt;
}

void Watches::check(Watched& watched, Millis now)
{
    Client& client = session_.client();
    const bool is_off = client.mode() == Mode::off;
    if (!is_off)
        client.sync(coarse_now());
    const QueryKey key = key_of(watched).value_or(QueryKey{});
    Answer answer;
    const Client::Lookup lookup = is_off || !key.is_cacheable(client.port())
                                      ? Client::Lookup::wire
                                      : client.look_up(key, coarse_now(), forever, answer);
    watched.is_cacheable = lookup != Client::Lookup::wire && client.mode() == Mode::cached;
    if (lookup == Client::Lookup::hit && !answer.is_spilled())
        return schedule(watched, now + (report(watched, answer.record) ? recheck_interval : first_pause_after_failure));
    if (checks_ >= max_checks)
        return;

    auto* request = new (std::nothrow) Check;
    if (request) {
        request->submission = submission_for(key, SACACHE_CACHED, forever);
        request->due = due_after(0);
        request->watched = &watched;
        watched.check = request;
        ++checks_;
        if (session_.start(*request, lookup == Client::Lookup::wire ? Way::wire : Way::agent) == 0)
            return;
        --checks_;
        delete std::exchange(watched.check, nullptr);
    }
    schedule(watched, now + first_pause_after_failure);
}

void Watches::checked(Watched& watched, int outcome, MadView response)
{
    watched.check = nullptr;
    // A silent or busy SA says nothing about the path.
    const bool is_settled =
        (outcome == 0 && report(watched, response.record<RecordWords>())) || (outcome == -ENXIO && report(watched, {}));
    // "No such path" is checked again soon too: the SA says it of a live one while it reroutes.
    watched.pause_after_failure = is_settled && outcome == 0 ? 0
                                                             : std::clamp(2 * watched.pause_after_failure,
                                                                          first_pause_after_failure, recheck_interval);
    const Millis pause = watched.pause_after_failure ? watched.pause_after_failure : recheck_interval;
    schedule(watched, std::exchange(watched.check_again, false) ? 0 : precise_now() + shortly_before(pause));
}

// False if there is a difference, and no memory to tell of it.
bool Watches::report(Watched& watched, const RecordWords& answer)
{
    const bool is_gone = answer == RecordWords{};
    const RecordWords fields =
        watched.is_path || is_gone ? answer : group_fields(load<umad_sa_mcmember_record>(&answer));
    if (watched.known == fields)
        return true;
    auto* event = new (std::nothrow) Event;
    if (!event)
        return false;
    event->body.type = watched.is_path ? SACACHE_EVENT_PATH_CHANGED : SACACHE_EVENT_GROUP_CHANGED;
    event->body.result = is_gone ? -ENXIO : 0;
    event->body.context = watched.context;
    if (watched.is_path)
        event->body.path = load<ibv_path_record>(&fields);
    else
        event->body.group = load<umad_sa_mcmember_record>(&fields);
    session_.events().push(*event);
    watched.known = fields;
    return true;
}

void Watches::schedule(Watched& watched, Millis when)
{
    watched.check_at = when;
    wake_at_ = std::min(wake_at_, when);
}

} // namespace sacache
