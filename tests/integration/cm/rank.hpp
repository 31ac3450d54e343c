#pragma once

#include "integration/cm/messages.hpp"
#include "support/client.hpp"
#include "support/files.hpp"

#include <doctest/doctest.h>

namespace sacache::test {

// The client as a program that speaks CM.
class CmRank : public Client {
public:
    struct Received : CmMessage {
        int result = 0;
        int status = 0;
        int source = 0;
    };

    explicit CmRank(Command command) : Client(std::move(command), build_path("tests/support/client/cm-rank"))
    {
        registration = call("register");
    }

    int call(const std::string& line)
    {
        const int result = std::stoi(tell(line));
        if (line == "register" && result >= 0)
            agent_ = result;
        return result;
    }

    static std::string listen_line(unsigned rank)
    {
        return "listen " + std::to_string(job_service) + " 0 00ab" + to_hex(Bytes{uint8_t(rank >> 8), uint8_t(rank)}) +
               " ffffffff";
    }
    int listen(unsigned rank) { return call(listen_line(rank)); }

    void send(int lid, const CmMessage& message, int timeout_ms = 0, int retries = 0)
    {
        Request request{.destination_lid = static_cast<uint16_t>(lid), .timeout_ms = timeout_ms, .retries = retries};
        std::memcpy(&request.mad, message.bytes.data(), std::min(sizeof request.mad, message.bytes.size()));
        REQUIRE(Client::send(request) == 0);
    }

    Received receive(Duration limit)
    {
        const Response response = Client::receive(limit);
        Received received;
        received.result = response.result < 0 ? response.result : response.result != agent_;
        if (response.result >= 0) {
            received.status = static_cast<int>(response.header().status);
            received.source = be16toh(response.header().addr.lid);
            received.bytes.assign(response.buffer.begin() + sizeof(ib_user_mad), response.buffer.end());
        }
        return received;
    }

    // The next MAD must be of this kind.
    Received expect(uint16_t attribute, int status = 0)
    {
        const Received received = receive(wait_limit / 2);
        REQUIRE(received.result == 0);
        REQUIRE(received.status == status);
        REQUIRE(received.attribute() == attribute);
        return received;
    }
    bool has_nothing() { return receive(50ms).result == -ETIMEDOUT; }

    int registration = 0;

private:
    int agent_ = -1;
};

// The peer connects to all ranks at once, and disconnects again. Every rank picks the same Communication ID.
inline void check_whole_connections(CmRank& peer, std::vector<CmRank>& ranks, int peer_lid, int ranks_lid)
{
    constexpr uint32_t own_id = 1;
    const auto count = static_cast<unsigned>(ranks.size());
    for (unsigned rank = 0; rank < count; ++rank)
        peer.send(ranks_lid, cm_request(100 + rank, rank));

    std::vector<uint32_t> peer_ids, rank_ids;
    for (unsigned rank = 0; rank < count; ++rank) {
        const auto request = ranks[rank].expect(UMAD_CM_ATTR_REQ);
        CHECK(request.source == peer_lid);
        CHECK(request.tid() == 0x77);
        CHECK(Bytes(&request.bytes.at(28), &request.bytes.at(255)) == [&] {
            const Bytes sent = cm_request(0, rank).bytes;
            return Bytes(&sent[28], &sent[255]);
        }());
        peer_ids.push_back(request.local_id());
        ranks[rank].send(request.source, cm_message(UMAD_CM_ATTR_REP, own_id, request.local_id()).put(60, 1, rank));
        const auto reply = peer.expect(UMAD_CM_ATTR_REP);
        CHECK(reply.remote_id() == 100 + rank);
        CHECK(reply.get(60, 1) == rank);
        CHECK(std::ranges::count(rank_ids, reply.local_id()) == 0);
        rank_ids.push_back(reply.local_id());
    }
    for (const uint16_t attribute : {UMAD_CM_ATTR_RTU, UMAD_CM_ATTR_DREQ}) {
        for (unsigned rank = count; rank-- > 0;)
            peer.send(ranks_lid, cm_message(attribute, 100 + rank, rank_ids[rank]));
        for (unsigned rank = 0; rank < count; ++rank) {
            const auto message = ranks[rank].expect(attribute);
            CHECK(message.local_id() == peer_ids[rank]);
            CHECK(message.remote_id() == own_id);
        }
    }
    for (unsigned rank = 0; rank < count; ++rank) {
        ranks[rank].send(peer_lid, cm_message(UMAD_CM_ATTR_DREP, own_id, peer_ids[rank]));
        const auto reply = peer.expect(UMAD_CM_ATTR_DREP);
        CHECK(reply.local_id() == rank_ids[rank]);
        CHECK(reply.remote_id() == 100 + rank);
    }
    for (CmRank& rank : ranks)
        CHECK(rank.has_nothing());
    CHECK(peer.has_nothing());
}

} // namespace sacache::test
