// OpenSM's rules for joins and leaves, so that they can be answered without it.
#pragma once

#include "mad/member_record.hpp"
#include "mad/query_key.hpp"

#include <optional>

namespace sacache {

inline constexpr std::uint16_t status_invalid_request = sa_status(UMAD_SA_STATUS_REQ_INVALID);
inline constexpr std::uint16_t status_no_records = sa_status(UMAD_SA_STATUS_NO_RECORDS);
inline constexpr std::uint16_t status_no_resources = sa_status(UMAD_SA_STATUS_NO_RESOURCES);

// Empty unless `mad` is a join or a leave that could change a membership of `port`. The rest is about another port,
// or is refused by the SA whatever the state of the group.
std::optional<MemberRequest> membership_change_in(MadView mad, const PortState& port);

// The key that the policy's rules are matched against.
QueryKey policy_key_of(const MemberRequest& request, Route route);

enum class Admission { granted, refused, unknown };

// How the SA would answer a join of `group` by a port that is a member already.
Admission admission_of(const MemberRequest& join, const Member& group);

// The records in the SA's responses. `state` is the port's afterwards.
Member joined_record(const Member& asked, const Member& group, JoinState state);
Member left_record(const Member& asked, const Member& group, JoinState state);

struct MemberResponse {
    SaPacket packet{};
    std::size_t length = 0;

    // `record` is for a status of zero. `padded` makes it mad_size bytes long, as the kernel does.
    static MemberResponse to(MadView request, const PortState& port, std::uint16_t status, const Member& record,
                             bool padded);
    Bytes bytes() const { return bytes_of(packet).first(length); }
};

// The kernel joins these for IPoIB and RDMA CM, and sacache does not see those joins.
bool is_kernel_group(const Gid& mgid);
// Such a group cannot be made again once it is gone.
bool is_assigned_by_sa(const Gid& mgid);

} // namespace sacache
