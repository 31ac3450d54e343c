// The packets between clients and the agent. tests/trust sends mutated messages to a whole agent.
#include "fuzz/target.hpp"
#include "proto/channel.hpp"

#include <sys/socket.h>

namespace sacache::fuzz {
namespace {

constexpr std::size_t max_fuzzed_body = 2 * max_packet_body + 8;

// A packet is a header and then that many zeros. A size below that of a header cuts it.
struct PacketPlan {
    MessageHeader header;
    std::uint64_t size;
};

void read_packets(Bytes input)
{
    int ends[2];
    expect(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0, "there are descriptors left");
    const Fd sender(ends[0]);
    const Fd receiver(ends[1]);
    MessageReader reader(max_fuzzed_body);

    for (std::size_t body_size = 0; !input.empty();) {
        const auto plan = take<PacketPlan>(input);
        Input packet = joined({bytes_of(plan.header)});
        packet.resize(static_cast<std::uint16_t>(plan.size));
        expect(send(sender.get(), packet.data(), packet.size(), 0) == std::ssize(packet), "a packet is sent whole");

        Message message;
        Fd attached;
        const Transfer result = reader.read(receiver.get(), message, &attached);
        const std::size_t part = packet.size() - sizeof plan.header;
        body_size += part;
        const bool is_sound = packet.size() >= sizeof plan.header && plan.header.version == protocol_version &&
                              (plan.header.continued ? part == max_packet_body : part <= max_packet_body) &&
                              body_size <= max_fuzzed_body;
        expect((result == Transfer::broken) != is_sound, "a malformed packet breaks the link, and no other does");
        if (!is_sound)
            return;
        expect((result == Transfer::would_block) == (plan.header.continued != 0),
               "a message ends with its last packet");
        if (result == Transfer::done)
            expect(message.id == plan.header.id && message.body.size() == std::exchange(body_size, 0) &&
                       std::ranges::none_of(message.body, std::identity{}),
                   "a message is what was sent");
    }
}

std::vector<Input> packet_seeds()
{
    const PacketPlan ping{{.type = MessageType::ping, .id = 1}, sizeof(MessageHeader)};
    const PacketPlan part{{.type = MessageType::control, .continued = 1}, sizeof(MessageHeader) + max_packet_body};
    const PacketPlan last{{.type = MessageType::control}, sizeof(MessageHeader) + 8};
    return {joined({bytes_of(ping), bytes_of(last)}),
            joined({bytes_of(part), bytes_of(part), bytes_of(last), bytes_of(ping)})};
}

const Target messages_target("messages", read_packets, packet_seeds);

} // namespace
} // namespace sacache::fuzz
