// What other hosts send: the relay's datagrams, and connection requests.
#include "agent/cm/demux.hpp"
#include "agent/relay/datagram.hpp"
#include "fuzz/target.hpp"

namespace sacache::fuzz {
namespace {

relay::Key relay_key()
{
    return relay::Key(32, 7);
}

void read_datagram(Bytes input)
{
    constexpr relay::Stamp now = 1'000'000;
    expect(std::holds_alternative<relay::Drop>(relay::verify(input, relay_key(), link_local_prefix, now)),
           "nothing is verified without the key");
    const auto verified = relay::verify(relay::sign(joined({input}), relay_key()), relay_key(), link_local_prefix, now);
    const auto datagram = relay::parse(input);
    expect(datagram || std::holds_alternative<relay::Drop>(verified), "nothing malformed is verified");
    if (!datagram)
        return;
    const Input written = relay::encode(*datagram, relay_key());
    const auto again = relay::parse(Bytes(written).first(input.size()));
    expect(again && relay::encode(*again, relay_key()) == written, "what is read can be written and read again");
    expect(datagram->notices.size() <= relay::Datagram::max_notices, "a datagram fits its MTU");
}

std::vector<Input> datagram_seeds()
{
    using Kind = relay::Datagram::Kind;
    const Notice notice{UMAD_SM_GID_OUT_OF_SERVICE_TRAP, Gid::of(link_local_prefix, Guid{3})};
    std::vector<Input> seeds;
    for (const relay::Datagram& datagram :
         {relay::Datagram{
              Kind::update, link_local_prefix, Guid{1}, 1'000'000, 5, 1, 2, 0, 1'000, 0, 0, {notice, notice}},
          relay::Datagram{Kind::request, link_local_prefix, Guid{2}, 1'000'000, 5, 1, 2}}) {
        Input& body = seeds.emplace_back(relay::encode(datagram, relay_key()));
        body.resize(body.size() - relay::sign({}, relay_key()).size());
        expect(relay::parse(body).has_value(), "a seed is well formed");
    }
    return seeds;
}

// One message of a conversation. The rest of its MAD is zero.
struct CmStep {
    // Zero for the wire, or one of two processes. Three ends the first.
    std::uint8_t sender;
    std::uint8_t seconds_later;
    // A peer learns the IDs on the wire, which no fuzzer would guess.
    std::uint8_t echoes_wire_id;
    std::uint8_t peer;
    std::array<std::uint8_t, mad_header_size + 16> start;
};

void switch_messages(Bytes input)
{
    CmMad::from(input);
    CmDemux board(1, 4);
    board.listen({1, 1}, {}, 1);
    CommId wire_id{};
    Millis now = 0;
    while (!input.empty()) {
        const auto step = take<CmStep>(input);
        const unsigned sender = step.sender % 4;
        board.expire(now += step.seconds_later * 1'000);
        auto mad = CmMad::from(step.start);
        if (sender == 3) {
            board.forget(1);
            expect(!board.routes_by_owner().contains(1), "a process that has gone has no connection");
        } else if (mad && sender == 0) {
            if (step.echoes_wire_id && !mad->is_request())
                mad->set_receiver_id(wire_id);
            const auto outcome = board.from_wire(*mad, Lid{step.peer}, now);
            expect(outcome.deliver_to <= 2 && !(outcome.deliver_to && outcome.reply), "a message has one fate");
            expect(!mad->is_request() || outcome.deliver_to != 2, "only a listener gets requests");
        } else if (mad && board.from_process({sender, sender}, *mad, Lid{step.peer}, now)) {
            wire_id = mad->sender_id();
        }
        expect(board.route_count() <= 8, "each user has its limit");
    }
    board.forget(1);
    board.forget(2);
    board.expire(now + 2 * CmDemux::opening_time);
    expect(board.route_count() == 0, "no connection outlives its process");
}

std::vector<Input> conversation_seeds()
{
    const auto step = [](std::uint8_t sender, std::uint16_t attribute, std::uint32_t from, std::uint32_t to) {
        CmMad mad = CmMad().answer(attribute);
        mad.set_sender_id(CommId{from});
        mad.set_receiver_id(CommId{to});
        CmStep made{sender, 0, 1, 9};
        std::copy_n(mad.bytes().begin(), made.start.size(), made.start.begin());
        return joined({bytes_of(made)});
    };
    return {joined({step(0, UMAD_CM_ATTR_REQ, 5, 0), step(1, UMAD_CM_ATTR_REP, 6, 5), step(0, UMAD_CM_ATTR_RTU, 5, 0),
                    step(0, UMAD_CM_ATTR_DREQ, 5, 0), step(1, UMAD_CM_ATTR_DREP, 6, 5)}),
            joined({step(2, UMAD_CM_ATTR_REQ, 6, 0), step(0, UMAD_CM_ATTR_REP, 5, 0), step(2, UMAD_CM_ATTR_REJ, 6, 5)}),
            joined({step(0, UMAD_CM_ATTR_SIDR_REQ, 5, 0), step(1, UMAD_CM_ATTR_SIDR_REP, 0, 5)})};
}

const Target relay_target("relay", read_datagram, datagram_seeds);
const Target cm_target("cm", switch_messages, conversation_seeds);

} // namespace
} // namespace sacache::fuzz
