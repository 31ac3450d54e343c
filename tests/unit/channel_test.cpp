#include "proto/channel.hpp"
#include "samples.hpp"

#include <doctest/doctest.h>
#include <sys/socket.h>

namespace sacache::test {
namespace {

struct SocketPair {
    SocketPair()
    {
        int ends[2];
        REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
        near.reset(ends[0]);
        far.reset(ends[1]);
    }

    Fd near;
    Fd far;
};

} // namespace

TEST_CASE("a message of any size arrives whole, through a socket that fills up on the way")
{
    const SocketPair sockets;
    MessageReader reader(4 << 20);
    std::mt19937_64 random(1);
    for (const std::size_t size :
         {0UL, 1UL, max_packet_body, max_packet_body + 1, 2 * max_packet_body, 3UL << 20, 5UL}) {
        std::vector<std::uint8_t> body(size);
        std::ranges::generate(body, std::ref(random));
        Message unsent{MessageType::answer, size, body};
        Message received;
        Transfer sending = Transfer::would_block;
        Transfer reading = Transfer::would_block;
        while (reading == Transfer::would_block) {
            if (sending == Transfer::would_block)
                sending = send_message(sockets.near.get(), unsent);
            reading = reader.read(sockets.far.get(), received);
        }
        REQUIRE(reading == Transfer::done);
        CHECK(received.id == size);
        CHECK(std::ranges::equal(received.body, body));
    }
}

TEST_CASE("what a peer sent before it left is read, even if it left something unread")
{
    SocketPair sockets;
    Message question{MessageType::query, 1};
    Message unread{MessageType::ping};
    REQUIRE(send_message(sockets.near.get(), question) == Transfer::done);
    REQUIRE(send_message(sockets.far.get(), unread) == Transfer::done);
    sockets.near.reset();

    MessageReader reader(100);
    Message received;
    CHECK(reader.read(sockets.far.get(), received) == Transfer::done);
    CHECK(received.id == 1);
    CHECK(reader.read(sockets.far.get(), received) == Transfer::broken);
    CHECK(send_message(sockets.far.get(), unread) == Transfer::broken);
}

TEST_CASE("a packet that is not a message of our version breaks the channel")
{
    const SocketPair sockets;
    MessageHeader header;
    std::size_t size = sizeof header;
    SUBCASE("another version")
    {
        ++header.version;
    }
    SUBCASE("shorter than a header")
    {
        --size;
    }
    SUBCASE("longer than the reader allows")
    {
        size += 101;
    }
    SUBCASE("longer than any packet")
    {
        size += max_packet_body + 1;
    }
    SUBCASE("continued although it is short")
    {
        header.continued = 1;
    }
    std::vector<std::uint8_t> packet(sizeof header + size);
    store(packet.data(), header);
    REQUIRE(send(sockets.near.get(), packet.data(), size, 0) == static_cast<ssize_t>(size));
    Message received;
    CHECK(MessageReader(100).read(sockets.far.get(), received) == Transfer::broken);
}

} // namespace sacache::test
