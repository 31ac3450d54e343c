#include "netlink/local_service.hpp"

#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

namespace sacache {
namespace {

constexpr std::uint16_t resolve_type = RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE);
constexpr std::uint16_t max_qos_class = 0xfff;

template <class T>
std::optional<T> value_of(const nlattr& attribute)
{
    return mnl_attr_get_payload_len(&attribute) == sizeof(T) ? std::optional(load<T>(mnl_attr_get_payload(&attribute)))
                                                             : std::nullopt;
}

// False for an attribute that is unknown or malformed: leaving it out would change the question.
bool add_component(PathQuery& query, const nlattr& attribute)
{
    const std::uint64_t before = query.mask();
    const int type = attribute.nla_type & ~RDMA_NLA_F_MANDATORY;
    if (const auto id = value_of<std::uint64_t>(attribute); id && type == LS_NLA_TYPE_SERVICE_ID)
        query.service_id(*id);
    else if (const auto gid = value_of<Gid>(attribute); gid && type == LS_NLA_TYPE_DGID)
        query.to(*gid);
    else if (gid && type == LS_NLA_TYPE_SGID)
        query.from(*gid);
    else if (const auto byte = value_of<std::uint8_t>(attribute); byte && type == LS_NLA_TYPE_TCLASS)
        query.traffic_class(*byte);
    else if (const auto half = value_of<std::uint16_t>(attribute); half && type == LS_NLA_TYPE_PKEY)
        query.pkey(PKey{*half});
    else if (half && type == LS_NLA_TYPE_QOS_CLASS && *half <= max_qos_class)
        query.qos_class(*half);
    return query.mask() != before;
}

std::optional<PathQuery> parse_path_query(const nlmsghdr& message)
{
    constexpr std::size_t header_size = MNL_ALIGN(sizeof(rdma_ls_resolve_header));
    if (message.nlmsg_type != resolve_type || mnl_nlmsg_get_payload_len(&message) < header_size)
        return {};

    // The message has no room for NumbPath, which all of the kernel's callers set to 1.
    PathQuery query;
    query.path_count(1);
    const auto use = load<rdma_ls_resolve_header>(mnl_nlmsg_get_payload(&message)).path_use;
    if (use == LS_RESOLVE_PATH_USE_GMP || use == LS_RESOLVE_PATH_USE_ALL)
        query.reversible();
    else if (use != LS_RESOLVE_PATH_USE_UNIDIRECTIONAL)
        return {};

    const auto* attribute = static_cast<const nlattr*>(mnl_nlmsg_get_payload_offset(&message, header_size));
    for (int left = static_cast<int>(mnl_nlmsg_get_payload_len(&message) - header_size); left > 0;) {
        if (!mnl_attr_ok(attribute, left) || !add_component(query, *attribute))
            return {};
        left -= MNL_ALIGN(attribute->nla_len);
        attribute = mnl_attr_next(attribute);
    }
    constexpr std::uint64_t both_ends = path_mask::sgid | path_mask::dgid;
    return (query.mask() & both_ends) == both_ends ? std::optional(query) : std::nullopt;
}

LsMessage make_message(LsRequestId id, std::uint16_t flags, std::uint16_t attribute = 0, Bytes value = {})
{
    LsMessage bytes(MNL_NLMSG_HDRLEN + MNL_ATTR_HDRLEN + MNL_ALIGN(value.size()));
    nlmsghdr* header = mnl_nlmsg_put_header(bytes.data());
    header->nlmsg_type = id.type;
    header->nlmsg_flags = flags;
    header->nlmsg_seq = id.sequence;
    if (attribute)
        mnl_attr_put(header, attribute, value.size(), value.data());
    bytes.resize(header->nlmsg_len);
    return bytes;
}

} // namespace

std::vector<LsRequest> parse_ls_requests(Bytes datagram)
{
    std::vector<LsRequest> requests;
    int left = static_cast<int>(datagram.size());
    // mnl_nlmsg_ok takes a length of 2 GiB or more for a negative one, and lets it pass.
    for (const auto* message = reinterpret_cast<const nlmsghdr*>(datagram.data());
         mnl_nlmsg_ok(message, left) && message->nlmsg_len <= datagram.size(); message = mnl_nlmsg_next(message, &left))
        if ((message->nlmsg_flags & NLM_F_REQUEST) && RDMA_NL_GET_CLIENT(message->nlmsg_type) == RDMA_NL_LS)
            requests.push_back({{message->nlmsg_type, message->nlmsg_seq}, parse_path_query(*message)});
    return requests;
}

LsMessage ls_path_reply(LsRequestId id, const ibv_path_record& path)
{
    // Since Linux 6.1 a path with fewer flags is taken for an additional one, for one direction.
    const ibv_path_data data{.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
                             .path = path};
    return make_message(id, 0, LS_NLA_TYPE_PATH_RECORD, bytes_of(data));
}

LsMessage ls_decline(LsRequestId id)
{
    return make_message(id, RDMA_NL_LS_F_ERR);
}

LsMessage ls_set_timeout(Millis timeout)
{
    return make_message({RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_SET_TIMEOUT)}, NLM_F_REQUEST | NLM_F_ACK,
                        LS_NLA_TYPE_TIMEOUT, bytes_of(static_cast<std::uint32_t>(timeout)));
}

} // namespace sacache
