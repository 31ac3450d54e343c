// Messages over a non-blocking SOCK_SEQPACKET socket. A long body takes several packets.
#pragma once

#include "base/fd.hpp"
#include "proto/messages.hpp"

namespace sacache {

inline constexpr std::size_t max_packet_body = 16 << 10;

enum class Transfer { done, would_block, broken };

// Sends as much of the message as the socket takes, and removes that from its body. Never raises SIGPIPE.
// A body of at most max_packet_body bytes goes whole or not at all.
Transfer send_message(int socket, Message& message, int attached_fd = -1);

class MessageReader {
public:
    explicit MessageReader(std::size_t max_body) : max_body_(max_body) {}
    MessageReader(const MessageReader&) = delete;
    MessageReader& operator=(const MessageReader&) = delete;
    ~MessageReader();

    // Broken at the end of the stream, and on anything but a well-formed message of our version.
    // The body lasts until the next call. A descriptor that came with it is dropped unless `attached` is given.
    Transfer read(int socket, Message& message, Fd* attached = nullptr);

    void set_max_body(std::size_t max_body) { max_body_ = max_body; }
    // The memory that it has taken for a message of several packets.
    std::size_t extra_bytes() const { return capacity_ > max_packet_body ? capacity_ : 0; }
    // Forgets half a message.
    void reset() { size_ = 0; }

private:
    bool make_room();

    std::size_t max_body_;
    std::uint8_t* buffer_ = nullptr;
    std::size_t capacity_ = 0;
    std::size_t size_ = 0;
};

} // namespace sacache
