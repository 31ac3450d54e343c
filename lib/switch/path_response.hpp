#pragma once

#include "table/path_cells.hpp"

namespace sacache {

// A response with one path, complete but for its TID and its CompactPath, as umad_recv returns it.
class PathResponse {
public:
    // What a hit adds. It is copied at the send, so the response is the one that held then.
    struct Hit {
        // The TID's lower half, in wire order.
        __be32 tid;
        CompactPath path;
    };

    // False unless the response has one of the two lengths that an SA gives it.
    bool prepare(std::uint32_t agent, const ib_mad_addr_t& sm, MadView request, std::uint32_t kernel_tid,
                 const Framing& framing, const RecordWords& common)
    {
        ib_user_mad_t header;
        write_response_header(header, agent, sm, framing.length);
        store(start_.data(), header);
        framing.write_header(request, &start_[sizeof header]);
        set_tid(&start_[sizeof header], kernel_tid, 0);
        std::memcpy(&start_[record_offset], common.data(), start_.size() - record_offset);
        length_ = static_cast<int>(framing.length);
        return length_ == unpadded_length || length_ == mad_size;
    }

    int length() const { return length_; }
    int agent() const { return load<int>(&start_[offsetof(ib_user_mad_t, agent_id)]); }

    [[gnu::always_inline]] static __be32 tid_of(const ib_user_mad_t& request)
    {
        return load<__be32>(reinterpret_cast<const std::uint8_t*>(&request) + tid_offset);
    }

    // Writes a header and length() bytes.
    [[gnu::always_inline]] void write(const Hit& hit, void* umad) const
    {
        auto* to = static_cast<std::uint8_t*>(umad);
        const bool is_padded = length_ == mad_size;
        copy_fixed<sizeof start_>(to, start_.data());
        store(to + tid_offset, hit.tid);
        hit.path.write_to(to + record_offset);
        if (is_padded) {
            // One word first, so that no vector lies across two cache lines.
            std::uint8_t* padding = to + sizeof(ib_user_mad_t) + unpadded_length;
            store(padding, std::uint64_t{0});
            zero_fixed<mad_size - unpadded_length - 8>(padding + 8);
        }
    }

private:
    static constexpr std::size_t tid_offset = sizeof(ib_user_mad_t) + offsetof(umad_hdr, tid) + sizeof(__be32);
    static constexpr std::size_t record_offset = sizeof(ib_user_mad_t) + sa_header_size;
    static constexpr std::size_t unpadded_length = sa_header_size + sizeof(RecordWords);

    // Up to the end of the SGID.
    alignas(16) std::array<std::uint8_t, record_offset + offsetof(ibv_path_record, dlid)> start_{};
    int length_ = 0;
};

} // namespace sacache
