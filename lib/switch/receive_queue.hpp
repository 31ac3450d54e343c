#pragma once

#include "switch/path_response.hpp"

#include <boost/intrusive/slist.hpp>
#include <cerrno>

namespace sacache {

// A MAD on its way to the program. Its bytes follow the header.
struct MadBuffer : boost::intrusive::slist_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
    std::uint32_t capacity = 0;
    std::uint32_t length = 0;
    // The MAD is zero from here to its length.
    std::uint32_t filled = 0;
    alignas(16) ib_user_mad_t header;

    std::uint8_t* mad() { return reinterpret_cast<std::uint8_t*>(&header) + sizeof header; }
};

// The MADs that umad_recv has yet to return, other than those that wait in the kernel.
class ReceiveQueue {
public:
    ReceiveQueue() = default;
    ReceiveQueue(const ReceiveQueue&) = delete;
    ReceiveQueue& operator=(const ReceiveQueue&) = delete;
    ~ReceiveQueue() { reset(); }

    // Sets aside room for a deep pipeline of hits, whose pages stay untouched until they are needed.
    void prepare();
    // Drops everything, and gives the memory back.
    void reset();

    // A buffer for `length` bytes, to be pushed or recycled. Null if memory is short.
    [[gnu::always_inline]] MadBuffer* reserve(std::size_t length)
    {
        MadBuffer* buffer = nullptr;
        if (length <= mad_size && !spare_.empty()) [[likely]] {
            buffer = &spare_.front();
            spare_.pop_front();
        } else if (!(buffer = make_buffer(length))) {
            return nullptr;
        }
        buffer->length = buffer->filled = length;
        return buffer;
    }

    [[gnu::always_inline]] void recycle(MadBuffer& buffer)
    {
        if (buffer.capacity == mad_size) [[likely]]
            spare_.push_front(buffer);
        else
            recycle_large(buffer);
    }

    void push(MadBuffer& buffer) { queue_.push_back(buffer); }
    bool empty() const { return !has_hit_ && queue_.begin() == queue_.end(); }

    // The response that push_hit() completes. Null while it must stay as it is.
    PathResponse* hit_response() { return has_hit_ ? nullptr : &hit_response_; }
    // A hit that finds the queue empty needs no buffer: its response is written once, by umad_recv. False if memory is
    // short.
    [[gnu::always_inline]] bool push_hit(const PathResponse::Hit& hit)
    {
        if (!empty()) [[unlikely]]
            return push_hit_in_buffer(PathResponse::Hit(hit));
        hit_ = hit;
        return has_hit_ = true;
    }
    bool has_hit_for(int room) const { return has_hit_ && room >= hit_response_.length(); }
    // Needs has_hit_for(length). As take(), but it leaves errno alone.
    [[gnu::always_inline]] int take_hit(void* umad, int& length)
    {
        has_hit_ = false;
        hit_response_.write(hit_, umad);
        length = hit_response_.length();
        return hit_response_.agent();
    }

    // umad_recv of the first MAD, with the results and the errno of the real one.
    [[gnu::always_inline]] int take(void* umad, int& length)
    {
        if (has_hit_) [[unlikely]]
            return take_or_refuse_hit(umad, length);
        MadBuffer& buffer = queue_.front();
        if (length < static_cast<int>(buffer.length)) [[unlikely]]
            return refuse_short_buffer(&buffer.header, umad, length);
        copy_out(buffer, static_cast<std::uint8_t*>(umad));
        length = static_cast<int>(buffer.length);
        const auto agent = static_cast<int>(buffer.header.agent_id);
        queue_.pop_front();
        recycle(buffer);
        errno = 0;
        return agent;
    }

private:
    [[gnu::always_inline]] static void copy_out(const MadBuffer& buffer, std::uint8_t* to)
    {
        constexpr std::size_t header = sizeof buffer.header;
        constexpr std::size_t one_path = sa_header_size + 64;
        const void* from = &buffer.header;
        // Sizes known to the compiler for the answer that matters.
        if (buffer.filled == one_path && (buffer.length == one_path || buffer.length == mad_size)) [[likely]] {
            copy_fixed<header + one_path>(to, from);
            if (buffer.length == mad_size)
                zero_fixed<mad_size - one_path>(to + header + one_path);
            return;
        }
        std::memcpy(to, from, header + buffer.filled);
        std::memset(to + header + buffer.filled, 0, buffer.length - buffer.filled);
    }

    bool push_hit_in_buffer(const PathResponse::Hit& hit);
    int take_or_refuse_hit(void* umad, int& length);
    // `queued` is a header and a MAD.
    [[gnu::cold]] static int refuse_short_buffer(const void* queued, void* umad, int& length);
    MadBuffer* make_buffer(std::size_t length);
    void recycle_large(MadBuffer& buffer);
    void free_buffer(MadBuffer* buffer) const;

    template <bool queue>
    using List = boost::intrusive::slist<MadBuffer, boost::intrusive::cache_last<queue>,
                                         boost::intrusive::constant_time_size<false>>;

    PathResponse hit_response_;
    // It comes before all of queue_.
    PathResponse::Hit hit_{};
    bool has_hit_ = false;
    List<true> queue_;
    List<false> spare_;
    List<false> spare_large_;
    std::size_t spare_large_bytes_ = 0;
    std::uint8_t* slab_ = nullptr;
    std::size_t slab_used_ = 0;
};

} // namespace sacache
