// A port's membership of a multicast group, and the requests that change it.
#pragma once

#include "mad/sa_mad.hpp"

#include <infiniband/umad_sa_mcm.h>

namespace sacache {

// The JoinState bits: full member, non-member, send-only non-member and send-only full member.
class JoinState {
public:
    static constexpr unsigned bit_count = 4;

    constexpr JoinState() = default;
    constexpr explicit JoinState(unsigned bits) : bits_(bits & 15) {}
    static constexpr JoinState bit(unsigned index) { return JoinState(1U << index); }
    static constexpr JoinState full() { return JoinState(UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER); }
    static constexpr JoinState send_only_full() { return JoinState(UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER); }
    // A group lasts as long as some port has one of these.
    static constexpr JoinState sustaining() { return full() | send_only_full(); }

    constexpr std::uint8_t bits() const { return bits_; }
    constexpr explicit operator bool() const { return bits_ != 0; }
    constexpr bool includes(JoinState other) const { return !(other - *this); }

    friend constexpr JoinState operator|(JoinState a, JoinState b) { return JoinState(a.bits_ | b.bits_); }
    friend constexpr JoinState operator&(JoinState a, JoinState b) { return JoinState(a.bits_ & b.bits_); }
    friend constexpr JoinState operator-(JoinState a, JoinState b) { return JoinState(a.bits_ & ~b.bits_); }
    constexpr JoinState& operator|=(JoinState other) { return *this = *this | other; }
    constexpr JoinState& operator&=(JoinState other) { return *this = *this & other; }
    constexpr JoinState& operator-=(JoinState other) { return *this = *this - other; }
    bool operator==(const JoinState&) const = default;

private:
    std::uint8_t bits_ = 0;
};

// An MCMemberRecord.
struct Member {
    umad_sa_mcmember_record wire{};

    static Member of(const Gid& mgid, const Gid& port, JoinState state)
    {
        return Member().with_mgid(mgid).with_port(port).with_state(state);
    }

    Gid mgid() const { return load<Gid>(wire.mgid); }
    Gid port() const { return load<Gid>(wire.portgid); }
    Lid mlid() const { return Lid{be16toh(wire.mlid)}; }
    std::uint32_t qkey() const { return be32toh(wire.qkey); }
    PKey pkey() const { return PKey{be16toh(wire.pkey)}; }
    std::uint8_t traffic_class() const { return wire.tclass; }
    std::uint8_t sl() const { return be32toh(wire.sl_flow_hop) >> 28; }
    std::uint32_t flow_label() const { return be32toh(wire.sl_flow_hop) >> 8 & 0xf'ffff; }
    std::uint8_t hop_limit() const { return be32toh(wire.sl_flow_hop) & 0xff; }
    std::uint8_t scope() const { return wire.scope_state >> 4; }
    JoinState state() const { return JoinState(wire.scope_state); }
    // These two are the wire's codes, without their selectors.
    std::uint8_t mtu() const { return umad_sa_get_rate_mtu_or_life(wire.mtu); }
    std::uint8_t rate() const { return umad_sa_get_rate_mtu_or_life(wire.rate); }

    Member with_mgid(const Gid& gid) const { return with(offsetof(umad_sa_mcmember_record, mgid), gid); }
    Member with_port(const Gid& gid) const { return with(offsetof(umad_sa_mcmember_record, portgid), gid); }
    Member with_mlid(Lid lid) const { return with(offsetof(umad_sa_mcmember_record, mlid), htobe16(raw(lid))); }
    Member with_pkey(PKey key) const { return with(offsetof(umad_sa_mcmember_record, pkey), htobe16(raw(key))); }
    Member with_state(JoinState state) const
    {
        return with(offsetof(umad_sa_mcmember_record, scope_state), umad_sa_mcm_set_scope_state(scope(), state.bits()));
    }

private:
    template <class Field>
    Member with(std::size_t offset, const Field& value) const
    {
        Member changed = *this;
        store(reinterpret_cast<std::uint8_t*>(&changed.wire) + offset, value);
        return changed;
    }
};

namespace member_mask {
// Names one port's membership of one group.
inline constexpr std::uint64_t member = UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID;
// The components that every join and leave must have.
inline constexpr std::uint64_t change = member | UMAD_SA_MCM_COMP_MASK_JOIN_STATE;
// All but ProxyJoin, which the SA computes.
inline constexpr std::uint64_t whole = UMAD_SA_MCM_COMP_MASK_PROXY_JOIN - 1;
} // namespace member_mask

// A join (Set), a leave (Delete) or a query (Get).
struct MemberRequest {
    std::uint8_t method = 0;
    std::uint64_t mask = 0;
    Member member;

    // `mad` has at least sa_header_size bytes.
    static MemberRequest in(MadView mad) { return {mad.method(), mad.component_mask(), mad.record<Member>()}; }

    // Asks whether the port is a member of the group.
    static MemberRequest probe(const Gid& mgid, const Gid& port)
    {
        return {UMAD_METHOD_GET, member_mask::member, Member::of(mgid, port, {})};
    }

    bool operator==(const MemberRequest& other) const
    {
        return method == other.method && mask == other.mask && std::memcmp(&member, &other.member, sizeof member) == 0;
    }
    bool is_join() const { return method == UMAD_METHOD_SET; }
    bool is_leave() const { return method == UMAD_SA_METHOD_DELETE; }
    SaPacket packet() const { return make_sa_request(method, UMAD_SA_ATTR_MCMEMBER_REC, mask, bytes_of(member)); }
};

} // namespace sacache
