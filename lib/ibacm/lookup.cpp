#include "ibacm/lookup.hpp"

#include "base/random.hpp"

namespace sacache::ibacm {
namespace {

constexpr Millis first_busy_pause = 50;
// The kernel reports the timeout of a MAD. Ours is for one that is stuck in ibacm's queue, and for ibsim.
constexpr Millis grace_for_kernel = 1'000;

} // namespace

Lookup::Lookup(const Request& request, const LocalAddress& source, AddressBook& addresses, const Options& options)
    : request_(request), endpoint_(&source.endpoint),
      lane_(request.is_from_kernel() ? &endpoint_->port.kernel : &endpoint_->port.programs),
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

void Lookup::begin(std::uint32_t ticket, SaHandler sa_handler)
{
    ticket_ = ticket;
    sa_handler_ = sa_handler;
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

    if (lane_->client.mode() != Mode::off)
        lane_->client.sync(coarse_now());
    question_.emplace(path, unnamed, lane_->client.port());
    return true;
}

std::optional<ibv_path_record> Lookup::find_in_cache()
{
    Client& client = lane_->client;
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
    // The query still goes out, so that the next asker finds its answer.
    if (request_.wants_no_delay())
        respond({ACM_STATUS_ENODATA});

    if (avoids_agent_ || !ask_agent(now)) {
        if (has_responded_)
            return finish({});
        ask_sa(now);
    }
    if (!std::exchange(has_asked_, true))
        endpoint_->count_everywhere(ACM_CNTR_ROUTE_QUERY);
}

bool Lookup::ask_agent(Millis now)
{
    Client& client = lane_->client;
    if (!question_ || client.mode() == Mode::off)
        return false;
    client.sync(coarse_now());
    QueryKey key = asks_exactly_ ? question_->exact() : question_->preferred();
    const auto address = client.port().address_of_sa(key.route());
    if (!address || !key.is_cacheable(client.port()))
        return false;

    bool refreshes = request_.forces_sa_query() || client.mode() == Mode::refresh;
    if (const Cache* cache = client.cache()) {
        const Decision decision = client.decide(key);
        refreshes = refreshes || decision.mode == Mode::refresh;
        if (decision.uses_wire() || (refreshes && has_responded_))
            return false;
        // An entry that only awaits its audit is asked for in its own shape.
        const auto awaiting_audit = [&](const QueryKey& shape, Answer& answer) {
            return cache->find(shape, coarse_now() - decision.max_age, answer);
        };
        if (const auto cached = refreshes || asks_exactly_ ? std::nullopt : question_->find(awaiting_audit))
            key = cached->key;
    }

    submission = {.mad = key.request(),
                  .address = *address,
                  .flags = refreshes ? std::uint32_t{Submission::refresh} : 0,
                  .timeout = options_->timeout,
                  .budget = give_up_at_ - now};
    asks_exactly_ = key == question_->exact();
    // The forwarder sees to the deadline.
    enter(Stage::at_agent, forever);
    return lane_->forwarder.submit(*this);
}

// On ibacm's own descriptor: ibsim gives all replies to the last one that a process has opened.
void Lookup::ask_sa(Millis now)
{
    auto* context = reinterpret_cast<void*>(std::uintptr_t{ticket_});
    acm_sa_mad* mad = question_ ? acm_alloc_sa_mad(endpoint_->handle, context, sa_handler_) : nullptr;
    if (!mad)
        return finish({ACM_STATUS_ENOMEM});
    mad->sa_mad = question_->exact().request();
    set_tid(&mad->sa_mad, 0, ticket_);
    mark_for_wire(mad->umad.addr);
    if (acm_send_sa_mad(mad) != 0) {
        acm_free_sa_mad(mad);
        return finish({ACM_STATUS_ENOTCONN});
    }
    if (!busy_pause_)
        lane_->client.count_passed();
    asks_exactly_ = avoids_agent_ = true;
    enter(Stage::at_sa, now + options_->budget() + grace_for_kernel);
}

void Lookup::neighbour_settled(const Neighbour& neighbour)
{
    if (stage_ == Stage::awaiting_neighbour && neighbour.interface == interface_ &&
        request_.host() == Address(neighbour.address))
        enter(Stage::neighbour_settled);
}

void Lookup::got_response(MadView response)
{
    if (is_done())
        return;
    if (response.is_busy()) {
        busy_pause_ = std::clamp(2 * busy_pause_, first_busy_pause, std::max(first_busy_pause, options_->timeout));
        const auto jitter = static_cast<Millis>(random_word() % busy_pause_);
        return enter(Stage::ready, std::min(precise_now() + busy_pause_ / 2 + jitter, give_up_at_));
    }
    result_ = result_of(response);
    const bool serves = asks_exactly_ || result_.status || (question_ && question_->accepts(result_.path));
    asks_exactly_ = true;
    enter(serves ? Stage::answered : Stage::ready);
}

void Lookup::got_no_response()
{
    if (is_done())
        return;
    result_ = {ACM_STATUS_ETIMEDOUT};
    enter(Stage::answered);
}

void Lookup::agent_failed()
{
    avoids_agent_ = true;
    enter(Stage::ready);
}

void Lookup::cancel(std::uint8_t status)
{
    if (id_link.is_linked())
        lane_->forwarder.withdraw(*this);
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
