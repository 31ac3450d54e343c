#include "ibacm/lookup.hpp"

namespace sacache::ibacm {

Lookup::Lookup(const Request& request, const LocalAddress& source, AddressBook& addresses, const Options& options)
    : request_(request), endpoint_(&source.endpoint),
      resolver_(request.is_from_kernel() ? &endpoint_->port.kernel : &endpoint_->port.programs),
      interface_(source.interface), addresses_(&addresses), options_(&options)
{
}

bool Lookup::answer_at_once()
{
    ++endpoint_->counters[ACM_CNTR_RESOLVE];
    if (request_.fault())
        finish({request_.fault()});
    else if (const auto path = find_gid() ? find_in_cache() : std::nullopt)
        finish({ACM_STATUS_SUCCESS, *path});
    return is_done();
}

void Lookup::advance(Millis now)
{
    while (!is_done() && due_ <= now) {
        switch (stage_) {
        case Stage::start:
        case Stage::neighbour_settled:
            start(now);
            break;
        case Stage::ready:
            ask(now);
            break;
        case Stage::answered:
            finish(result_);
            break;
        default:
            cancel(ACM_STATUS_ETIMEDOUT);
        }
    }
}

bool Lookup::find_gid()
{
    ibv_path_record path = request_.path();
    if (const auto& host = request_.host()) {
        const auto gid = addresses_->find(*host, interface_);
        if (!gid)
            return false;
        store(&path.dgid, *gid);
        if (stage_ == Stage::start)
            endpoint_->count_everywhere(ACM_CNTR_ADDR_CACHE);
    }

    // Programs on libibumad do not name the default partition, and we share their answers only if we do not either.
    std::optional<PKey> unnamed;
    if (!path.pkey && partition_of(endpoint_->pkey) == default_partition && !options_->always_send_pkey)
        unnamed = endpoint_->pkey;
    else if (!path.pkey)
        path.pkey = htobe16(raw(endpoint_->pkey));

    if (resolver_->client().mode() != Mode::off)
        resolver_->client().sync(coarse_now());
    question_.emplace(path, unnamed, resolver_->client().port());
    return true;
}

std::optional<ibv_path_record> Lookup::find_in_cache()
{
    Client& client = resolver_->client();
    if (!question_ || request_.forces_sa_query() || !question_->exact().is_cacheable(client.port()))
        return {};
    const Millis now = coarse_now();
    const auto cached = question_->find([&](const QueryKey& key, Answer& answer) {
        return client.look_up(key, now, forever, answer) == Client::Lookup::hit;
    });
    if (!cached)
        return {};
    client.count_hit();
    endpoint_->count_everywhere(ACM_CNTR_ROUTE_CACHE);
    return cached->path;
}

void Lookup::start(Millis now)
{
    if (question_)
        return enter(Stage::ready);
    if (find_gid()) {
        const auto path = find_in_cache();
        return path ? finish({ACM_STATUS_SUCCESS, *path}) : enter(Stage::ready);
    }
    const auto& host = request_.host();
    if (stage_ == Stage::neighbour_settled || !host || !addresses_->solicit(*host, interface_))
        return finish({ACM_STATUS_ENODATA});

    endpoint_->count_everywhere(ACM_CNTR_ADDR_QUERY);
    if (request_.wants_no_delay())
        respond({ACM_STATUS_ENODATA});
    enter(Stage::awaiting_neighbour, now + options_->budget());
}

void Lookup::ask(Millis now)
{
    if (!has_asked_)
        give_up_at_ = now + options_->budget();
    if (now >= give_up_at_)
        return finish({ACM_STATUS_ETIMEDOUT});
    // The query still goes out, so that the next caller finds its answer.
    if (request_.wants_no_delay())
        respond({ACM_STATUS_ENODATA});

    bool refreshes = request_.forces_sa_query();
    const auto key = key_for_agent(refreshes);
    if (!key && has_responded_)
        return finish({});
    if (!std::exchange(has_asked_, true))
        endpoint_->count_everywhere(ACM_CNTR_ROUTE_QUERY);

    asks_exactly_ = !key || key == question_->exact();
    fetch_ = std::make_unique<Fetch>(*this);
    fetch_->submission = {.mad = key.value_or(question_->exact()).request(),
                          .flags = Submission::retry_when_busy | (refreshes ? std::uint32_t{Submission::refresh} : 0)};
    fetch_->wire_retries = true;
    fetch_->due = give_up_at_;
    fetch_->try_timeout = options_->timeout;
    enter(Stage::asking, forever);
    fetch_->start(*resolver_, endpoint_->port.wire, key ? Resolver::Way::agent : Resolver::Way::wire);
}

// Empty if it is for the wire.
std::optional<QueryKey> Lookup::key_for_agent(bool& refreshes)
{
    Client& client = resolver_->client();
    if (bypasses_cache(client.mode()))
        return {};
    client.sync(coarse_now());
    const QueryKey key = asks_exactly_ ? question_->exact() : question_->preferred();
    if (!key.is_cacheable(client.port()))
        return {};
    const Cache* cache = client.cache();
    if (!cache)
        return key;

    const Decision decision = client.decide(key);
    refreshes = refreshes || client.mode() == Mode::refresh || decision.mode == Mode::refresh;
    if (decision.uses_wire() || (refreshes && has_responded_))
        return {};
    // An entry that only awaits its audit is asked for in its own shape.
    const auto awaiting_audit = [&](const QueryKey& shape, Answer& answer) {
        return cache->find(cache->settings().equivalence.shared_key(shape), coarse_now() - decision.max_age, answer);
    };
    const auto cached = refreshes || asks_exactly_ ? std::nullopt : question_->find(awaiting_audit);
    return cached ? cached->key : key;
}

// On ibacm's own descriptor and route. ibacm repeats the MAD for as long as the lookup lasts.
int Lookup::Fetch::transmit(const SaRequest& request, Millis /*timeout*/)
{
    // Nobody waits, and the answer would not be stored.
    if (lookup.has_responded_)
        return -ECANCELED;
    acm_sa_mad* mad = acm_alloc_sa_mad(lookup.endpoint_->handle, &lookup.endpoint_->port, lookup.sa_handler_);
    if (!mad)
        return -ENOMEM;
    lookup.asks_exactly_ = true;
    mad->sa_mad = lookup.question_->exact().request();
    set_tid(&mad->sa_mad, 0, MadView(request.mad).tid());
    mark_for_wire(mad->umad.addr);
    if (acm_send_sa_mad(mad) == 0)
        return 0;
    acm_free_sa_mad(mad);
    return -ENOTCONN;
}

void Lookup::Fetch::on_end(const SaReply& reply)
{
    Result& result = lookup.result_;
    result = reply.is_answered()         ? result_of(reply.mad)
             : reply.error == -ETIMEDOUT ? Result{ACM_STATUS_ETIMEDOUT}
             : reply.error == -ENOMEM    ? Result{ACM_STATUS_ENOMEM}
                                         : Result{ACM_STATUS_ENOTCONN};
    const bool serves = lookup.asks_exactly_ || result.status || lookup.question_->accepts(result.path);
    lookup.asks_exactly_ = true;
    lookup.enter(serves ? Stage::answered : Stage::ready);
}

void Lookup::neighbour_settled(const Neighbour& neighbour)
{
    if (stage_ == Stage::awaiting_neighbour && neighbour.interface == interface_ &&
        request_.host() == Address(neighbour.address))
        enter(Stage::neighbour_settled);
}

void Lookup::cancel(std::uint8_t status)
{
    fetch_.reset();
    finish({status});
}

void Lookup::enter(Stage stage, Millis due)
{
    stage_ = stage;
    due_ = due;
}

void Lookup::respond(const Result& result)
{
    if (std::exchange(has_responded_, true))
        return;
    if (result.status)
        ++endpoint_->counters[result.status == ACM_STATUS_ENODATA ? ACM_CNTR_NODATA : ACM_CNTR_ERROR];
    request_.respond(result);
}

void Lookup::finish(const Result& result)
{
    respond(result);
    enter(Stage::done);
}

} // namespace sacache::ibacm
