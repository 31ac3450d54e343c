#include "agent/cm/demux.hpp"
#include "integration/cm/messages.hpp"

#include <bitset>
#include <doctest/doctest.h>

namespace sacache::test {
namespace {

constexpr Lid far_lid{9};
constexpr CmDemux::Owner alice{1, 1'000};
constexpr CmDemux::Owner bob{2, 1'001};

CmMad as_mad(const CmMessage& message)
{
    return CmMad::from(message.bytes).value();
}

CmMessage as_message(const CmMad& mad)
{
    return {{mad.bytes().begin(), mad.bytes().end()}};
}

// Alice is rank 0, and Bob rank 1.
struct Exchange {
    explicit Exchange(std::size_t routes_for_user = 100) : board(1, routes_for_user)
    {
        const std::uint8_t mask[CmSubject::private_size] = {0xff, 0xff, 0xff, 0xff};
        for (const auto& owner : {alice, bob})
            REQUIRE(board.listen(owner,
                                 {1, {as_mad(cm_request(0, owner.id - 1)).subject(), CmSubject::of(UINT64_MAX, mask)}},
                                 1) == 0);
    }

    // Returns who gets it. `last` is then what is delivered, or the agent's reply.
    std::uint64_t arrives(const CmMessage& message, Lid source = far_lid)
    {
        CmMad mad = as_mad(message);
        const auto outcome = board.from_wire(mad, source, now);
        last = as_message(outcome.reply.value_or(mad));
        return outcome.deliver_to;
    }

    bool sends(const CmDemux::Owner& owner, const CmMessage& message, Lid destination = far_lid)
    {
        CmMad mad = as_mad(message);
        const bool sent = board.from_process(owner, mad, destination, now);
        last = as_message(mad);
        return sent;
    }

    // Returns the ID that the peer sees.
    uint32_t accept(const CmDemux::Owner& owner, uint32_t peer_id, uint32_t own_id = 1)
    {
        REQUIRE(arrives(cm_request(peer_id, owner.id - 1)) == owner.id);
        REQUIRE(sends(owner, cm_message(UMAD_CM_ATTR_REP, own_id, peer_id)));
        return last.local_id();
    }

    std::size_t routes_after(Millis span)
    {
        board.expire(now += span);
        return board.route_count();
    }

    CmDemux board;
    Millis now = 0;
    CmMessage last;
};

} // namespace

TEST_CASE("matching and overlap agree with a model that tries every request")
{
    // Patterns look at six bits, drawn from the Service ID and the private data, so 64 requests are all there are.
    constexpr unsigned width = 6;
    using Requests = std::bitset<1 << width>;
    int accepted = 0, refused = 0;
    for (unsigned seed = 0; seed < 60; ++seed) {
        CAPTURE(seed);
        std::mt19937 random(seed);
        std::set<unsigned> places{0, 799};
        while (places.size() < width)
            places.insert(random() % (random() % 2 ? 64 : 800));
        // Every other bit is noise in a value, and clear in a mask.
        const auto spread = [&](unsigned bits, bool with_noise) {
            CmSubject subject;
            for (auto& byte : subject.bytes)
                byte = with_noise ? random() : 0;
            for (const unsigned place : places) {
                auto& byte = subject.bytes[place / 8];
                byte = (byte & ~(1 << place % 8)) | (bits & 1) << place % 8;
                bits >>= 1;
            }
            return subject;
        };

        CmDemux board(seed);
        std::map<std::uint64_t, Requests> model;
        for (std::uint64_t owner = 1; owner <= 30; ++owner) {
            const unsigned value = random() % Requests().size();
            const unsigned sparse_mask = random();
            const unsigned mask = (sparse_mask | random()) % Requests().size();
            Requests matched;
            for (unsigned request = 0; request < matched.size(); ++request)
                matched[request] = (request & mask) == (value & mask);
            const bool clashes = std::ranges::any_of(model, [&](auto& each) { return (each.second & matched).any(); });
            REQUIRE(board.listen({owner}, {1, {spread(value, true), spread(mask, false)}}, 100) ==
                    (clashes ? -EADDRINUSE : 0));
            ++(clashes ? refused : accepted);
            if (!clashes)
                model[owner] = matched;
            if (const std::uint64_t gone = 1 + random() % 60; model.erase(gone) > 0)
                random() % 2 ? board.forget(gone) : void(board.unlisten(gone, 1));
        }

        for (unsigned request = 0; request < Requests().size(); ++request) {
            const bool is_sidr = random() % 2;
            CmMessage message = cm_message(is_sidr ? UMAD_CM_ATTR_SIDR_REQ : UMAD_CM_ATTR_REQ, request + 1);
            const CmSubject subject = spread(request, true);
            std::copy_n(subject.bytes.begin(), 8, &message.bytes[32]);
            std::copy_n(subject.bytes.begin() + 8, 92, &message.bytes[is_sidr ? 40 : 164]);
            CmMad mad = as_mad(message);
            const auto outcome = board.from_wire(mad, far_lid, 0);
            const auto expected = std::ranges::find_if(model, [&](auto& each) { return each.second.test(request); });
            REQUIRE(outcome.deliver_to == (expected == model.end() ? 0 : expected->first));
            REQUIRE(outcome.reply.has_value() == (expected == model.end()));
        }
    }
    CHECK(accepted > 300);
    CHECK(refused > 300);
}

TEST_CASE("a process cannot answer, end or receive the connection of another")
{
    Exchange exchange;
    exchange.accept(bob, 20);
    REQUIRE(exchange.arrives(cm_request(10, 0)) == alice.id);
    const auto check_bob_is_refused = [&](uint32_t id) {
        for (const uint16_t attribute : {UMAD_CM_ATTR_REP, UMAD_CM_ATTR_REJ, UMAD_CM_ATTR_MRA, UMAD_CM_ATTR_DREQ})
            CHECK(!exchange.sends(bob, cm_message(attribute, id, 10)));
    };
    for (const uint32_t id : {0, 1, 2})
        check_bob_is_refused(id);

    REQUIRE(exchange.sends(alice, cm_message(UMAD_CM_ATTR_REP, 1, 10)));
    const uint32_t wire_id = exchange.last.local_id();
    check_bob_is_refused(wire_id);
    REQUIRE(exchange.sends(bob, cm_request(wire_id, 0)));
    CHECK(exchange.last.local_id() != wire_id);
    check_bob_is_refused(wire_id);
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_RTU, 10, wire_id)) == alice.id);
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_RTU, 20, wire_id)) == 0);
}

TEST_CASE("peers that use the same ID, and a peer that uses one again, get connections of their own")
{
    Exchange exchange;
    const uint32_t first = exchange.accept(alice, 10);
    CHECK(exchange.arrives(cm_request(10, 1), Lid{8}) == bob.id);
    const uint32_t second = exchange.accept(bob, 10, 2);
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_DREQ, 10, first)) == alice.id);
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_DREQ, 10, second)) == bob.id);
    CHECK(exchange.last.remote_id() == 2);
}

TEST_CASE("a process may use an ID again once its connection has ended")
{
    Exchange exchange;
    for (const uint32_t peer_id : {10, 11}) {
        REQUIRE(exchange.sends(alice, cm_request(1, 0)));
        const uint32_t wire_id = exchange.last.local_id();
        CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_MRA, peer_id, wire_id)) == alice.id);
        CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_REP, peer_id, wire_id)) == alice.id);
        for (const uint16_t attribute : {UMAD_CM_ATTR_RTU, UMAD_CM_ATTR_DREQ}) {
            CHECK(exchange.sends(alice, cm_message(attribute, 1, peer_id)));
            CHECK(exchange.last.local_id() == wire_id);
        }
    }
    // The same request again, now that the first use of its ID is over.
    const uint32_t wire_id = exchange.accept(bob, 20, 1);
    REQUIRE(exchange.arrives(cm_message(UMAD_CM_ATTR_DREQ, 20, wire_id)) == bob.id);
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_RTU, 20, exchange.accept(bob, 20, 2))) == bob.id);
    CHECK(exchange.last.remote_id() == 2);
}

TEST_CASE("either side can reject before both IDs are known")
{
    Exchange exchange;
    REQUIRE(exchange.arrives(cm_request(10, 1)) == bob.id);
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_REJ, 10, 0)) == bob.id);
    REQUIRE(exchange.arrives(cm_request(11, 1)) == bob.id);
    CHECK(exchange.sends(bob, cm_message(UMAD_CM_ATTR_REJ, 0, 11)));
    CHECK(exchange.last.local_id() == 0);

    REQUIRE(exchange.sends(alice, cm_request(5, 0)));
    const uint32_t wire_id = exchange.last.local_id();
    CHECK(exchange.sends(alice, cm_message(UMAD_CM_ATTR_REJ, 5, 0)));
    CHECK(exchange.last.local_id() == wire_id);
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_REJ, 0, wire_id)) == alice.id);
    CHECK(exchange.last.remote_id() == 5);
}

TEST_CASE("a SIDR_REP returns to the process that asked, under its own ID")
{
    Exchange exchange;
    REQUIRE(exchange.sends(alice, cm_request(5, 0, UMAD_CM_ATTR_SIDR_REQ)));
    const uint32_t wire_id = exchange.last.local_id();
    REQUIRE(exchange.sends(bob, cm_request(5, 0, UMAD_CM_ATTR_SIDR_REQ)));
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_SIDR_REP, wire_id)) == alice.id);
    CHECK(exchange.last.local_id() == 5);
}

TEST_CASE("routes that have ended or were never answered expire, and open ones last as long as their process")
{
    Exchange exchange;
    const uint32_t open = exchange.accept(alice, 10);
    exchange.arrives(cm_message(UMAD_CM_ATTR_DREQ, 11, exchange.accept(alice, 11, 2)));
    exchange.arrives(cm_request(12, 1));
    CHECK(exchange.routes_after(CmDemux::closing_time - 1) == 3);
    CHECK(exchange.routes_after(1) == 2);
    CHECK(exchange.routes_after(CmDemux::opening_time) == 1);
    // From another LID, as after a path migration.
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_LAP, 10, open), Lid{8}) == alice.id);

    exchange.board.forget(alice.id);
    CHECK(exchange.routes_after(0) == 0);
    CHECK(exchange.arrives(cm_message(UMAD_CM_ATTR_REP, 10, open)) == 0);
    CHECK(exchange.last.reject_reason() == 6);
}

TEST_CASE("a user at the limit of routes is refused more, and others are not")
{
    Exchange exchange(2);
    exchange.accept(alice, 10, 1);
    exchange.accept(alice, 11, 2);
    CHECK(exchange.arrives(cm_request(12, 0)) == 0);
    CHECK(exchange.last.reject_reason() == 3);
    CHECK(!exchange.sends(alice, cm_request(3, 0)));
    CHECK(exchange.arrives(cm_request(13, 1)) == bob.id);
}

TEST_CASE("a MAD of another class, version, method or attribute is no CM message")
{
    for (const std::size_t offset : {0, 1, 2, 3, 16, 17})
        CHECK(!CmMad::from(cm_request(1, 0).put(offset, 1, 0x55).bytes));
    CHECK(!CmMad::from(Bytes(23)));
}

} // namespace sacache::test
