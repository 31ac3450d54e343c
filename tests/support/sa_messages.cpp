#include "support/sa_messages.hpp"

#include <algorithm>
#include <arpa/inet.h>
#include <atomic>
#include <stdexcept>

namespace sacache::test {
namespace {

Request member_request(uint8_t method, const RawGid& mgid, const RawGid& port, uint8_t join_state)
{
    auto request =
        sa_request(method, UMAD_SA_ATTR_MCMEMBER_REC,
                   UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID | UMAD_SA_MCM_COMP_MASK_JOIN_STATE);
    std::ranges::copy(mgid, request.member().mgid);
    std::ranges::copy(port, request.member().portgid);
    request.member().scope_state = umad_sa_mcm_set_scope_state(UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL, join_state);
    return request;
}

} // namespace

RawGid make_gid(uint64_t prefix, uint64_t guid)
{
    const std::array<uint64_t, 2> halves{htobe64(prefix), htobe64(guid)};
    RawGid gid;
    std::memcpy(gid.data(), halves.data(), gid.size());
    return gid;
}

std::string gid_text(const RawGid& gid)
{
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

RawGid test_mgid(unsigned n)
{
    return make_gid(0xff12'5ac0'ffff'0000, n);
}

Request& Request::add_components(uint64_t mask)
{
    mad.comp_mask |= htobe64(mask);
    return *this;
}

Request Request::again() const
{
    static std::atomic<uint32_t> next_tid{0x5ac00001};
    Request copy = *this;
    copy.mad.mad_hdr.tid = htobe64(next_tid++);
    return copy;
}

Bytes Request::umad(uint16_t sm_lid) const
{
    Bytes buffer(sizeof(ib_user_mad) + length);
    ib_mad_addr_t& address = reinterpret_cast<ib_user_mad*>(buffer.data())->addr;
    address.qpn = htobe32(1);
    address.qkey = htobe32(UMAD_QKEY);
    address.lid = htobe16(destination_lid ? destination_lid : sm_lid);
    address.pkey_index = pkey_index;
    address.grh_present = grh_destination != RawGid{};
    std::ranges::copy(grh_destination, address.gid);
    std::memcpy(buffer.data() + sizeof(ib_user_mad), &mad, length);
    return buffer;
}

Request sa_request(uint8_t method, uint16_t attribute, uint64_t components)
{
    Request request;
    request.mad.mad_hdr.base_version = UMAD_BASE_VERSION;
    request.mad.mad_hdr.mgmt_class = UMAD_CLASS_SUBN_ADM;
    request.mad.mad_hdr.class_version = UMAD_SA_CLASS_VERSION;
    request.mad.mad_hdr.method = method;
    request.mad.mad_hdr.attr_id = htobe16(attribute);
    return request.add_components(components).again();
}

Request path_by_gid(const RawGid& source, const RawGid& destination, uint8_t method)
{
    auto request = sa_request(method, UMAD_SA_ATTR_PATH_REC, path_mask::sgid | path_mask::dgid);
    std::ranges::copy(source, request.path().sgid.raw);
    std::ranges::copy(destination, request.path().dgid.raw);
    return request;
}

Request path_by_lid(uint16_t source, uint16_t destination, uint8_t method)
{
    auto request = sa_request(method, UMAD_SA_ATTR_PATH_REC, path_mask::slid | path_mask::dlid);
    request.path().slid = htobe16(source);
    request.path().dlid = htobe16(destination);
    return request;
}

Request join_request(const RawGid& mgid, const RawGid& port, uint8_t join_state)
{
    auto request = member_request(UMAD_METHOD_SET, mgid, port, join_state);
    request.member().qkey = htobe32(0x11111111);
    request.member().pkey = htobe16(0xffff);
    return request.add_components(UMAD_SA_MCM_COMP_MASK_QKEY | UMAD_SA_MCM_COMP_MASK_PKEY | UMAD_SA_MCM_COMP_MASK_SL |
                                  UMAD_SA_MCM_COMP_MASK_FLOW_LABEL | UMAD_SA_MCM_COMP_MASK_TCLASS);
}

Request leave_request(const RawGid& mgid, const RawGid& port, uint8_t join_state)
{
    return member_request(UMAD_SA_METHOD_DELETE, mgid, port, join_state);
}

Request group_query(const RawGid& mgid, uint8_t method)
{
    auto request = sa_request(method, UMAD_SA_ATTR_MCMEMBER_REC, UMAD_SA_MCM_COMP_MASK_MGID);
    std::ranges::copy(mgid, request.member().mgid);
    return request;
}

Request with_sa_key(Request request, uint64_t key)
{
    key = htobe64(key);
    std::memcpy(request.mad.sm_key, &key, sizeof key);
    return request;
}

const ib_user_mad& Response::header() const
{
    if (buffer.size() < sizeof(ib_user_mad))
        throw std::runtime_error("no response: umad_recv returned " + std::to_string(result));
    return *reinterpret_cast<const ib_user_mad*>(buffer.data());
}

umad_sa_packet Response::mad() const
{
    umad_sa_packet packet{};
    const auto* start = header().data;
    std::memcpy(&packet, start, std::min(sizeof packet, buffer.size() - sizeof(ib_user_mad)));
    return packet;
}

std::string Response::content() const
{
    constexpr size_t intact_on_ibsim = sizeof(umad_sa_packet) - 32;
    auto summary = "result " + std::to_string(result);
    if (result < 0)
        return summary;
    auto packet = mad();
    packet.mad_hdr.tid = 0;
    // ibsim leaves the header uninitialized from the GID index on.
    constexpr size_t header_set_by_ibsim = offsetof(ib_user_mad, addr) + offsetof(ib_mad_addr, gid_index);
    return summary + " length " + std::to_string(length) + " header " + to_hex({buffer.data(), header_set_by_ibsim}) +
           " mad " + to_hex({reinterpret_cast<const uint8_t*>(&packet), std::min<size_t>(length, intact_on_ibsim)});
}

} // namespace sacache::test
