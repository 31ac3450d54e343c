#pragma once

#include "mad/sa_mad.hpp"

#include <boost/intrusive/slist.hpp>
#include <cerrno>

namespace sacache {

// A MAD on its way to the program. Its bytes follow the header.
struct Parcel : boost::intrusive::slist_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
    std::uint32_t capacity = 0;
    std::uint32_t length = 0;
    // The MAD is zero from here to its length.
    std::uint32_t filled = 0;
    alignas(16) ib_user_mad_t header;

    std::uint8_t* mad() { return reinterpret_cast<std::uint8_t*>(&header) + sizeof header; }
};

// The MADs that umad_recv has yet to return, other than those that wait in the kernel.
class Inbox {
public:
    Inbox() = default;
    Inbox(const Inbox&) = delete;
    Inbox& operator=(const Inbox&) = delete;
    ~Inbox() { reset(); }

    // Sets aside room for a deep pipeline of hits, whose pages stay untouched until they are needed.
    void prepare();
    // Drops everything, and gives the memory back.
    void reset();

    // A parcel for `length` bytes, to be pushed or recycled. Null if memory is short.
    [[gnu::always_inline]] Parcel* reserve(std::size_t length)
    {
        Parcel* parcel = nullptr;
        if (length <= mad_size && !spare_.empty()) [[likely]] {
            parcel = &spare_.front();
            spare_.pop_front();
        } else if (!(parcel = make_parcel(length))) {
            return nullptr;
        }
        parcel->length = parcel->filled = length;
        return parcel;
    }

    [[gnu::always_inline]] void recycle(Parcel& parcel)
    {
        if (parcel.capacity == mad_size) [[likely]]
            spare_.push_front(parcel);
        else
            recycle_large(parcel);
    }

    void push(Parcel& parcel) { queue_.push_back(parcel); }
    bool empty() const { return queue_.empty(); }

    // umad_recv of the first parcel, with the results and the errno of the real one.
    [[gnu::always_inline]] int take(void* umad, int& length)
    {
        Parcel& parcel = queue_.front();
        if (length < static_cast<int>(parcel.length)) [[unlikely]]
            return refuse_short_buffer(parcel, umad, length);
        copy_out(parcel, static_cast<std::uint8_t*>(umad));
        length = static_cast<int>(parcel.length);
        const auto agent = static_cast<int>(parcel.header.agent_id);
        queue_.pop_front();
        recycle(parcel);
        errno = 0;
        return agent;
    }

private:
    [[gnu::always_inline]] static void copy_out(const Parcel& parcel, std::uint8_t* to)
    {
        constexpr std::size_t header = sizeof parcel.header;
        constexpr std::size_t one_path = sa_header_size + 64;
        const void* from = &parcel.header;
        // Sizes known to the compiler for the answer that matters.
        if (parcel.filled == one_path && (parcel.length == one_path || parcel.length == mad_size)) [[likely]] {
            copy_fixed<header + one_path>(to, from);
            if (parcel.length == mad_size)
                zero_fixed<mad_size - one_path>(to + header + one_path);
            return;
        }
        std::memcpy(to, from, header + parcel.filled);
        std::memset(to + header + parcel.filled, 0, parcel.length - parcel.filled);
    }

    [[gnu::cold]] static int refuse_short_buffer(const Parcel& parcel, void* umad, int& length);
    Parcel* make_parcel(std::size_t length);
    void recycle_large(Parcel& parcel);
    void free_parcel(Parcel* parcel) const;

    template <bool queue>
    using List = boost::intrusive::slist<Parcel, boost::intrusive::cache_last<queue>,
                                         boost::intrusive::constant_time_size<false>>;

    List<true> queue_;
    List<false> spare_;
    List<false> spare_large_;
    std::size_t spare_large_bytes_ = 0;
    std::uint8_t* slab_ = nullptr;
    std::size_t slab_used_ = 0;
};

} // namespace sacache
