#include "mad/query_key.hpp"

namespace sacache {

void KeyMaker::learn(std::uint16_t attribute, std::uint64_t mask)
{
    attribute_ = attribute;
    mask_ = mask;
    const RecordType* type = RecordType::of(attribute);
    bits_ = type ? type->selected_bits(mask) : std::nullopt;
}

SaPacket QueryKey::request() const
{
    SaPacket packet = make_sa_request(method(), attribute(), mask, bytes_of(fields));
    packet.rmpp_hdr.rmpp_version = rmpp_version();
    return packet;
}

QueryKey key_of(const PathQuery& query, std::uint8_t method, Route route)
{
    QueryKey key;
    KeyMaker().make(query.mask(), QueryKey::pack(route, UMAD_SA_ATTR_PATH_REC, method), &query.record(), key);
    return key;
}

} // namespace sacache
