// Takes a response apart into its records and the rest, and puts one together again for another requester.
#pragma once

#include "mad/sa_mad.hpp"

#include <optional>

namespace sacache {

// All that a successful response holds besides its records and what it echoes from the request.
struct Framing {
    umad_rmpp_hdr rmpp;
    __be16 attr_offset;
    // How the response arrived.
    std::uint8_t sl;
    std::uint8_t path_bits;
    // Of the whole MAD. What follows the records is zero.
    std::uint32_t length;
    std::uint32_t records_size;

    // Empty unless write_header() and the records give `response` back byte for byte. So it is empty for an error,
    // for no records, and for a table that ends in the middle of one.
    static std::optional<Framing> of(MadView request, MadView response, const ib_mad_addr_t& from);

    // The framing that the same SA and transport give to one of this table's records.
    Framing for_one_record(std::uint8_t method, bool pads_plain_responses) const;

    // Writes sa_header_size bytes, with the request's TID.
    [[gnu::always_inline]] void write_header(MadView request, std::uint8_t* response) const
    {
        copy_fixed<sa_header_size, std::uint64_t>(response, request.bytes().data());
        response[offsetof(umad_hdr, method)] = response_method(request.method());
        store(response + offsetof(SaPacket, rmpp_hdr), rmpp);
        store(response + offsetof(SaPacket, attr_offset), attr_offset);
    }
};

// Turns the SA's `response` to `asked` into its response to `request`, an equivalent query: the fields that the SA
// echoed from `asked` are copied from `request`.
void readdress(std::span<std::uint8_t> response, const SaPacket& asked, const SaPacket& request);

} // namespace sacache
