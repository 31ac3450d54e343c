#include "ibacm/request.hpp"

#include "mad/path_record.hpp"

#include <infiniband/acm_prov.h>

namespace sacache::ibacm {
namespace {

// ibacm's private numbers.
constexpr std::uint64_t kernel_client = 0;
constexpr std::uint16_t gid_address_type = 4;
constexpr std::uint16_t lid_address_type = 5;

constexpr std::size_t max_entries = ACM_MSG_DATA_LENGTH / ACM_MSG_EP_LENGTH;

acm_ep_addr_data entry_of(const acm_msg& message, std::size_t index)
{
    return load<acm_ep_addr_data>(message.data + index * ACM_MSG_EP_LENGTH);
}

void append_entry(acm_msg& message, const acm_ep_addr_data& entry)
{
    store(message.data + message.hdr.length - ACM_MSG_HDR_LENGTH, entry);
    message.hdr.length += ACM_MSG_EP_LENGTH;
}

} // namespace

Request::Request(const acm_msg& message, std::uint64_t client, Call call)
    : header_(message.hdr), client_(client), call_(call)
{
    if (header_.length < ACM_MSG_HDR_LENGTH + ACM_MSG_EP_LENGTH) {
        fault_ = ACM_STATUS_EINVAL;
        return;
    }
    if (const acm_ep_addr_data first = entry_of(message, 0); first.type == ACM_EP_INFO_PATH) {
        flags_ = first.flags;
        path_ = first.info.path;
    } else {
        read_addresses(message);
    }
    if (!fault_ && !host_ && PathView(path_).dgid().is_zero() && PathView(path_).dlid() == Lid{})
        fault_ = ACM_STATUS_EDESTADDR;
}

void Request::read_addresses(const acm_msg& message)
{
    if (header_.src_index >= max_entries || header_.dst_index >= max_entries) {
        fault_ = ACM_STATUS_EINVAL;
        return;
    }
    path_.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE;
    if (header_.src_out)
        chosen_source_ = entry_of(message, header_.src_index);

    const acm_ep_addr_data destination = entry_of(message, header_.dst_index);
    flags_ = destination.flags;
    if (destination.type == gid_address_type)
        path_.dgid = load<ibv_gid>(destination.info.addr);
    else if (destination.type == lid_address_type)
        path_.dlid = load<__be16>(destination.info.addr);
    else
        host_ = Address::of(destination.type, destination.info);
}

bool Request::is_from_kernel() const
{
    return client_ == kernel_client;
}

void Request::respond(const Result& result) const noexcept
{
    acm_msg response;
    response.hdr = {.version = header_.version,
                    .opcode = static_cast<std::uint8_t>(header_.opcode | ACM_OP_ACK),
                    .status = result.status,
                    .length = ACM_MSG_HDR_LENGTH,
                    .tid = header_.tid};
    if (result.status == ACM_STATUS_SUCCESS) {
        constexpr std::uint32_t uses = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
        append_entry(
            response,
            {.flags = call_ == Call::query ? flags_ : uses, .type = ACM_EP_INFO_PATH, .info = {.path = result.path}});
        if (chosen_source_)
            append_entry(response, *chosen_source_);
    }
    if (call_ == Call::resolve)
        acm_resolve_response(client_, &response);
    else
        acm_query_response(client_, &response);
}

} // namespace sacache::ibacm
