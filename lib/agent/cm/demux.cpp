#include "agent/cm/demux.hpp"

#include "base/hash.hpp"

#include <cerrno>

namespace sacache {
namespace {

template <class Index>
typename Index::mapped_type route_at(const Index& index, const typename Index::key_type& key)
{
    const auto found = index.find(key);
    return found == index.end() ? nullptr : found->second;
}

std::uint64_t fingerprint_of(const CmMad& request)
{
    return hash_bytes(request.body(), 0);
}

// The other messages belong to an open connection, whose path may have migrated to another LID.
bool is_handshake(const CmMad& mad)
{
    return mad.attribute() <= UMAD_CM_ATTR_RTU || mad.is_sidr();
}

} // namespace

CmResult CmDemux::listen(const Owner& owner, const CmListen& listen, std::size_t max_per_user)
{
    std::size_t of_user = 0;
    for (const Listen& other : listens_) {
        if (other.listen.pattern.overlaps(listen.pattern))
            return -EADDRINUSE;
        if (other.owner.id == owner.id && other.listen.handle == listen.handle)
            return -EINVAL;
        of_user += other.owner.user == owner.user;
    }
    if (of_user >= max_per_user)
        return -EDQUOT;
    listens_.push_back({owner, listen});
    return 0;
}

CmResult CmDemux::unlisten(std::uint64_t owner, std::int32_t handle)
{
    const auto is_it = [&](const Listen& each) { return each.owner.id == owner && each.listen.handle == handle; };
    return std::erase_if(listens_, is_it) > 0 ? 0 : -ENOENT;
}

void CmDemux::forget(std::uint64_t owner)
{
    std::erase_if(listens_, [&](const Listen& each) { return each.owner.id == owner; });
    for (auto next = by_owner_.lower_bound({owner, {}}); next != by_owner_.end() && next->first == owner;)
        remove(next++->second);
}

CmDemux::Outcome CmDemux::from_wire(CmMad& mad, Lid source, Millis now)
{
    if (mad.is_request())
        return take_request(mad, source, now);
    Route* route = route_from_wire(mad, source);
    if (!route) {
        ++counts_.strays;
        // So that the peer of a dead process does not have to time out.
        if (mad.attribute() == UMAD_CM_ATTR_DREQ)
            return {.reply = mad.answer(UMAD_CM_ATTR_DREP)};
        if (mad.attribute() == UMAD_CM_ATTR_REP)
            return {.reply = mad.refusal(CmMad::Reason::invalid_comm_id)};
        return {};
    }
    if (!route->is_passive && route->peer_id == CommId{} && mad.sender_id() != CommId{}) {
        route->peer_id = mad.sender_id();
        route->peer = source;
    }
    if (mad.receiver_id() != CommId{})
        mad.set_receiver_id(route->own_id);
    note(*route, mad, now);
    ++counts_.delivered;
    return {route->owner.id};
}

CmDemux::Outcome CmDemux::take_request(const CmMad& request, Lid source, Millis now)
{
    const auto refuse = [&](CmMad::Reason reason) {
        ++counts_.rejected;
        return Outcome{.reply = request.refusal(reason)};
    };
    const std::uint64_t fingerprint = fingerprint_of(request);
    Route* route = route_at(by_waiter_, {source, request.sender_id(), request.is_sidr()});
    if (!route || route->fingerprint != fingerprint || route->phase == Route::Phase::disconnecting) {
        const CmSubject subject = request.subject();
        const auto listen =
            std::ranges::find_if(listens_, [&](auto& each) { return each.listen.pattern.matches(subject); });
        if (listen == listens_.end())
            return refuse(CmMad::Reason::invalid_service_id);
        route = add({.owner = listen->owner,
                     .is_sidr = request.is_sidr(),
                     .is_passive = true,
                     .peer_id = request.sender_id(),
                     .peer = source,
                     .fingerprint = fingerprint});
        if (!route)
            return refuse(CmMad::Reason::no_resources);
        by_waiter_[route->waiter()] = route;
        ++listen->requests;
    }
    note(*route, request, now);
    ++counts_.delivered;
    return {route->owner.id};
}

CmDemux::Route* CmDemux::route_from_wire(const CmMad& mad, Lid source)
{
    const bool is_reject = mad.attribute() == UMAD_CM_ATTR_REJ;
    // A peer that gives up before it is answered knows no ID of ours.
    if (mad.receiver_id() == CommId{})
        return is_reject ? route_at(by_waiter_, {source, mad.sender_id(), false}) : nullptr;

    const auto found = routes_.find(mad.receiver_id());
    if (found == routes_.end() || found->second.is_sidr != mad.is_sidr())
        return nullptr;
    Route& route = found->second;
    if (route.peer_id == CommId{} && !route.is_passive)
        return &route;
    const bool is_peer = mad.sender_id() == route.peer_id || (is_reject && mad.sender_id() == CommId{});
    return is_peer && (source == route.peer || !is_handshake(mad)) ? &route : nullptr;
}

bool CmDemux::from_process(const Owner& owner, CmMad& mad, Lid destination, Millis now)
{
    Route* route =
        mad.is_request() ? route_of_request(owner, mad, destination) : route_from_process(owner, mad, destination);
    if (!route) {
        ++counts_.refused_sends;
        return false;
    }
    note(*route, mad, now);
    if (mad.is_request() || mad.sender_id() != CommId{})
        mad.set_sender_id(route->wire_id);
    return true;
}

CmDemux::Route* CmDemux::route_of_request(const Owner& owner, const CmMad& request, Lid destination)
{
    const std::uint64_t fingerprint = fingerprint_of(request);
    Route* route = route_at(by_local_, {owner.id, request.sender_id(), request.is_sidr()});
    if (route && !route->is_passive && route->fingerprint == fingerprint && !route->is_ending())
        return route;
    route = add({.owner = owner,
                 .is_sidr = request.is_sidr(),
                 .own_id = request.sender_id(),
                 .peer = destination,
                 .fingerprint = fingerprint});
    if (route)
        by_local_[route->local()] = route;
    return route;
}

// A process can name only a peer's ID that it was told, so it cannot accept, reject or end another's connection.
CmDemux::Route* CmDemux::route_from_process(const Owner& owner, const CmMad& mad, Lid destination)
{
    const CommId own_id = mad.sender_id();
    Route* asked = route_at(by_waiter_, {destination, mad.receiver_id(), mad.is_sidr()});
    if (asked && asked->owner.id == owner.id && (own_id == CommId{} || asked->own_id == CommId{})) {
        if (own_id != CommId{}) {
            asked->own_id = own_id;
            by_local_[asked->local()] = asked;
        }
        return asked;
    }

    Route* route = mad.is_sidr() ? nullptr : route_at(by_local_, {owner.id, own_id, false});
    if (!route || (destination != route->peer && is_handshake(mad)))
        return nullptr;
    // A REJ that gives up on a request names no peer.
    const bool gives_up = mad.attribute() == UMAD_CM_ATTR_REJ && mad.receiver_id() == CommId{};
    return gives_up || (mad.receiver_id() == route->peer_id && route->peer_id != CommId{}) ? route : nullptr;
}

CmDemux::Route* CmDemux::add(Route route)
{
    std::size_t& of_user = routes_of_user_[route.owner.user];
    if (of_user >= routes_for_user_)
        return nullptr;
    ++of_user;
    while (route.wire_id == CommId{} || routes_.contains(route.wire_id))
        route.wire_id = CommId(random_());
    by_owner_.emplace(route.owner.id, route.wire_id);
    return &routes_.emplace(route.wire_id, route).first->second;
}

void CmDemux::remove(CommId wire_id)
{
    const Route& route = routes_.at(wire_id);
    if (route_at(by_waiter_, route.waiter()) == &route)
        by_waiter_.erase(route.waiter());
    if (route_at(by_local_, route.local()) == &route)
        by_local_.erase(route.local());
    by_owner_.erase({route.owner.id, wire_id});
    by_expiry_.erase({route.expires_at, wire_id});
    --routes_of_user_[route.owner.user];
    routes_.erase(wire_id);
}

// This is no state machine of the CM. It only decides how long the route is kept.
void CmDemux::note(Route& route, const CmMad& mad, Millis now)
{
    using enum Route::Phase;
    const std::uint16_t attribute = mad.attribute();
    if (attribute == UMAD_CM_ATTR_DREQ || attribute == UMAD_CM_ATTR_DREP)
        route.phase = disconnecting;
    else if (attribute == UMAD_CM_ATTR_REJ || attribute == UMAD_CM_ATTR_SIDR_REP)
        route.phase = settled;
    else if (attribute == UMAD_CM_ATTR_REP && route.phase == opening)
        route.phase = open;

    by_expiry_.erase({route.expires_at, route.wire_id});
    route.expires_at = route.phase == open ? forever : now + (route.is_ending() ? closing_time : opening_time);
    if (route.phase != open)
        by_expiry_.emplace(route.expires_at, route.wire_id);
}

void CmDemux::expire(Millis now)
{
    while (!by_expiry_.empty() && by_expiry_.begin()->first <= now)
        remove(by_expiry_.begin()->second);
}

std::map<std::uint64_t, std::size_t> CmDemux::routes_by_owner() const
{
    std::map<std::uint64_t, std::size_t> counts;
    for (const auto& [wire_id, route] : routes_)
        counts[route.owner.id] += !route.is_ending();
    return counts;
}

} // namespace sacache
