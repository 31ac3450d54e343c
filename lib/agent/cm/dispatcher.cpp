#include "agent/cm/dispatcher.hpp"

#include "agent/core/log.hpp"
#include "base/random.hpp"
#include "mad/text.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace sacache {
namespace {

// After its last user the class is kept so that stragglers are rejected, and then freed so that ib_cm can be loaded.
constexpr Millis class_linger = 10'000;
// Past these a MAD is lost, as it is on the wire when a queue is full. CM retransmits.
constexpr std::size_t max_unread_for_cm = 16 << 20;
constexpr std::size_t max_waiting_sends = 4'096;
constexpr int max_send_tries = 20;

nlohmann::json describe_pattern(const CmPattern& pattern)
{
    CmSubject value = pattern.value;
    for (std::size_t i = 0; i < value.bytes.size(); ++i)
        value.bytes[i] &= pattern.mask.bytes[i];
    Bytes mask = pattern.mask.private_data();
    while (!mask.empty() && mask.back() == 0)
        mask = mask.first(mask.size() - 1);
    const auto hex = [](Bytes bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); };
    return {{"service_id", to_hex(value.service_id(), 16)},
            {"service_mask", to_hex(pattern.mask.service_id(), 16)},
            {"private_data", hex(value.private_data().first(mask.size()))},
            {"private_mask", hex(mask)}};
}

} // namespace

CmDispatcher::CmDispatcher(ServedPort& port)
    : port_(port), demux_(random_word()), retry_(port.loop(), [this] { send_waiting(); })
{
    port_.device().on_request(UMAD_CLASS_CM,
                              [this](const ib_user_mad_t& header, MadView mad) { received(header, mad); });
}

bool CmDispatcher::handle(Connection& connection, const Message& message)
{
    using enum MessageType;
    if (message.type < cm_claim || message.type > cm_mad)
        return false;
    const auto reply = [&](CmResult result) { connection.send(message.type, message.id, bytes_of(result)); };
    CmListen listen;
    CmDelivery delivery;
    if (message.type == cm_claim)
        reply(claim(connection));
    else if (!members_.contains(connection.id()))
        connection.refuse("a CM message must follow a claim of the class");
    else if (message.type == cm_listen && decode(message.body, listen))
        reply(demux_.listen(owner_of(connection), listen, port_.config().max_listens));
    else if (message.type == cm_unlisten && decode(message.body, listen.handle))
        reply(demux_.unlisten(connection.id(), listen.handle));
    else if (message.type == cm_mad && decode(message.body, delivery))
        send_for(connection, delivery);
    else
        connection.refuse("a CM message of the wrong size");
    return true;
}

CmResult CmDispatcher::claim(Connection& connection)
{
    if (port_.config().max_listens == 0)
        return -EDQUOT;
    if (agent_ < 0) {
        agent_ =
            port_.device().register_agent(UMAD_CLASS_CM, cm_class_version, false, std::uint64_t{1} << UMAD_METHOD_SEND);
        if (!std::exchange(was_taken_, agent_ < 0) && was_taken_)
            log_warning("{}: cannot take the CM class: the kernel's ib_cm or another program owns it", port_.name());
    }
    if (agent_ < 0)
        return -EBUSY;
    members_[connection.id()] = &connection;
    needed_at_ = port_.loop().now();
    return 0;
}

void CmDispatcher::send_for(const Connection& connection, const CmDelivery& delivery)
{
    auto mad = CmMad::from(delivery.mad.bytes());
    if (mad && demux_.from_process(owner_of(connection), *mad, Lid{be16toh(delivery.address.lid)}, port_.loop().now()))
        transmit(connection.id(), {delivery.address, *mad});
}

void CmDispatcher::received(const ib_user_mad_t& header, MadView view)
{
    const ib_mad_addr_t& from = header.addr;
    auto mad = CmMad::from(view.bytes());
    if (!mad || agent_ < 0)
        return;
    const auto outcome = demux_.from_wire(*mad, Lid{be16toh(from.lid)}, port_.loop().now());
    if (outcome.reply)
        transmit(0, {from, *outcome.reply});
    if (const auto member = members_.find(outcome.deliver_to);
        member != members_.end() && member->second->account()->unread_bytes < max_unread_for_cm)
        member->second->send(MessageType::cm_mad, 0, bytes_of(CmDelivery{from, *mad}));
}

void CmDispatcher::transmit(std::uint64_t sender, CmDelivery delivery)
{
    delivery.address.qpn = htobe32(1);
    delivery.address.qkey = htobe32(UMAD_QKEY);
    Backlog& backlog = waiting_[sender];
    if (backlog.deliveries.size() < max_waiting_sends)
        backlog.deliveries.push_back(delivery);
    if (backlog.tries == 0 && drain(backlog))
        waiting_.erase(sender);
    else if (!retry_.is_running())
        retry_.start_in(1);
}

// The kernel refuses a MAD while one with the same TID is still leaving, and processes choose their TIDs alike.
bool CmDispatcher::drain(Backlog& backlog)
{
    for (; !backlog.deliveries.empty(); backlog.deliveries.pop_front(), backlog.tries = 0) {
        const CmDelivery& delivery = backlog.deliveries.front();
        if (port_.device().send(agent_, delivery.address, delivery.mad.bytes(), 0) == -EINVAL &&
            ++backlog.tries < max_send_tries)
            return false;
    }
    return true;
}

void CmDispatcher::send_waiting()
{
    for (auto next = waiting_.begin(); next != waiting_.end();)
        next = drain(next->second) ? waiting_.erase(next) : std::next(next);
    if (!waiting_.empty())
        retry_.start_in(1);
}

void CmDispatcher::disconnected(Connection& connection)
{
    if (members_.erase(connection.id()) > 0)
        demux_.forget(connection.id());
}

void CmDispatcher::tick()
{
    const Millis now = port_.loop().now();
    demux_.expire(now);
    if (!members_.empty())
        needed_at_ = now;
    if (agent_ >= 0 && now - needed_at_ >= class_linger && waiting_.empty())
        port_.device().unregister_agent(std::exchange(agent_, -1));
}

// Private data may be a job's secret, so users see their own listens alone.
bool CmDispatcher::control(Connection& connection, std::uint64_t id, const nlohmann::json& request)
{
    if (request.at("command") != "listeners")
        return false;
    auto connections = demux_.routes_by_owner();
    auto listeners = nlohmann::json::array();
    for (const CmDemux::Listen& each : demux_.listens()) {
        if (!connection.peer().is_privileged() && connection.peer().user != each.owner.user)
            continue;
        const Connection& member = *members_.at(each.owner.id);
        listeners.push_back(describe_pattern(each.listen.pattern));
        listeners.back().update({{"port", port_.name()},
                                 {"pid", member.peer().pid},
                                 {"user", each.owner.user},
                                 {"program", member.caller().program},
                                 {"requests", each.requests},
                                 {"connections", connections[each.owner.id]}});
    }
    connection.send_json(id, {{"listeners", listeners}});
    return true;
}

void CmDispatcher::describe(nlohmann::json& port) const
{
    if (agent_ < 0 && !was_taken_)
        return;
    const CmDemux::Counts& counts = demux_.counts();
    port["cm"] = {
        {"owns_class", agent_ >= 0},      {"processes", members_.size()},         {"listens", demux_.listens().size()},
        {"routes", demux_.route_count()}, {"delivered", counts.delivered},        {"rejected", counts.rejected},
        {"strays", counts.strays},        {"refused_sends", counts.refused_sends}};
}

} // namespace sacache
