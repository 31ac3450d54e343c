// Requests of RDMA netlink's local service, laid out as Linux sends them.
#pragma once

#include "support/sa_messages.hpp"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

namespace sacache::test {

struct LsAttribute {
    template <class T>
    LsAttribute(int attribute_type, const T& content) : type(attribute_type), value(sizeof content)
    {
        std::memcpy(value.data(), &content, sizeof content);
    }

    int type;
    Bytes value;
};

inline Bytes ls_request(uint8_t path_use, const std::vector<LsAttribute>& attributes, int op = RDMA_NL_LS_OP_RESOLVE)
{
    Bytes message(NLMSG_HDRLEN);
    const auto add = [&](const void* data, size_t size) {
        message.insert(message.end(), static_cast<const uint8_t*>(data), static_cast<const uint8_t*>(data) + size);
        message.resize(NLMSG_ALIGN(message.size()));
    };
    const rdma_ls_resolve_header port{"mlx5_0", 1, path_use};
    add(&port, sizeof port);
    for (const auto& [type, value] : attributes) {
        const nlattr header{uint16_t(NLA_HDRLEN + value.size()), uint16_t(RDMA_NLA_F_MANDATORY | type)};
        add(&header, sizeof header);
        add(value.data(), value.size());
    }
    const nlmsghdr header{uint32_t(message.size()), uint16_t(RDMA_NL_GET_TYPE(RDMA_NL_LS, op)), NLM_F_REQUEST, 7};
    std::memcpy(message.data(), &header, sizeof header);
    return message;
}

// Over IPv4, in the default partition.
inline Bytes rdma_cm_ls_request(const RawGid& source, const RawGid& destination, uint64_t service_id,
                                uint16_t type_of_service = 0)
{
    return ls_request(LS_RESOLVE_PATH_USE_GMP, {{LS_NLA_TYPE_SERVICE_ID, service_id},
                                                {LS_NLA_TYPE_DGID, destination},
                                                {LS_NLA_TYPE_SGID, source},
                                                {LS_NLA_TYPE_PKEY, uint16_t{0xffff}},
                                                {LS_NLA_TYPE_QOS_CLASS, type_of_service}});
}

} // namespace sacache::test
