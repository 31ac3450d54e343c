#include "mad/framing.hpp"

#include <algorithm>

namespace sacache {

std::optional<Framing> Framing::of(MadView request, MadView response, const ib_mad_addr_t& from)
{
    const std::size_t count = response.record_count();
    if (count == 0)
        return {};
    const Bytes bytes = response.bytes();
    const Framing framing{load<umad_rmpp_hdr>(&bytes[offsetof(SaPacket, rmpp_hdr)]),
                          load<__be16>(&bytes[offsetof(SaPacket, attr_offset)]),
                          from.sl,
                          from.path_bits,
                          static_cast<std::uint32_t>(bytes.size()),
                          static_cast<std::uint32_t>(count * response.record_size())};

    const Bytes rest = response.data().subspan(framing.records_size);
    const bool is_table = response.method() == UMAD_SA_METHOD_GET_TABLE_RESP;
    if (is_table ? !rest.empty() : bytes.size() > mad_size || std::ranges::any_of(rest, std::identity{}))
        return {};

    std::uint8_t header[sa_header_size];
    framing.write_header(request, header);
    set_tid(header, response.kernel_tid(), response.tid());
    return std::memcmp(header, bytes.data(), sizeof header) == 0 ? std::optional(framing) : std::nullopt;
}

Framing Framing::for_one_record(std::uint8_t method, bool pads_plain_responses) const
{
    constexpr std::uint8_t last_segment = 4;
    constexpr std::size_t header_in_payload = sa_header_size - offsetof(SaPacket, sm_key);

    Framing one = *this;
    one.records_size = be16toh(attr_offset) * 8U;
    one.length = sa_header_size + one.records_size;
    if (method == UMAD_METHOD_GET) {
        one.rmpp = {};
        if (pads_plain_responses)
            one.length = mad_size;
    } else if (rmpp.paylen_newwin != 0) {
        one.rmpp.rmpp_rtime_flags |= last_segment;
        one.rmpp.paylen_newwin = htobe32(header_in_payload + one.records_size);
    }
    return one;
}

void readdress(std::span<std::uint8_t> response, const SaPacket& asked, const SaPacket& request)
{
    const auto echo = [&](std::size_t offset, std::size_t size) {
        if (offset < response.size())
            std::memcpy(&response[offset], &bytes_of(request)[offset], std::min(size, response.size() - offset));
    };
    const MadView view(response);
    const bool echoes_all = view.status() != 0 && response.size() >= sa_header_size + sizeof(std::uint64_t[8]) &&
                            std::memcmp(view.data().data(), asked.data, sizeof(std::uint64_t[8])) == 0;

    // From here to the end of the common header: class-specific, TID, attribute, reserved and modifier.
    echo(offsetof(umad_hdr, class_specific), mad_header_size - offsetof(umad_hdr, class_specific));
    echo(offsetof(SaPacket, reserved), sizeof request.reserved);
    if (response.size() >= sa_header_size && view.component_mask() == be64toh(asked.comp_mask))
        echo(offsetof(SaPacket, comp_mask), sizeof request.comp_mask);
    if (echoes_all) {
        echo(sa_header_size, sizeof request.data);
        if (request.mad_hdr.method != UMAD_SA_METHOD_GET_TABLE)
            echo(offsetof(SaPacket, attr_offset), sizeof request.attr_offset);
    }
}

} // namespace sacache
