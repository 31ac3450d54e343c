#include "mad/sa_mad.hpp"

#include <algorithm>

namespace sacache {

SaPacket make_sa_request(std::uint8_t method, std::uint16_t attribute, std::uint64_t component_mask, Bytes record)
{
    SaPacket packet{};
    packet.mad_hdr.base_version = UMAD_BASE_VERSION;
    packet.mad_hdr.mgmt_class = UMAD_CLASS_SUBN_ADM;
    packet.mad_hdr.class_version = UMAD_SA_CLASS_VERSION;
    packet.mad_hdr.method = method;
    packet.mad_hdr.attr_id = htobe16(attribute);
    packet.comp_mask = htobe64(component_mask);
    std::copy_n(record.begin(), std::min(record.size(), sizeof packet.data), packet.data);
    return packet;
}

SaPacket make_sa_refusal(const SaPacket& request, std::uint16_t status)
{
    SaPacket response = request;
    response.mad_hdr.method = response_method(request.mad_hdr.method);
    response.mad_hdr.status = htobe16(status);
    if (request.mad_hdr.method == UMAD_SA_METHOD_GET_TABLE)
        response.attr_offset = 0;
    return response;
}

} // namespace sacache
