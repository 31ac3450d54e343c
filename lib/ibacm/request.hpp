// ibacm's messages, as the provider gets them and answers them.
#pragma once

#include "ibacm/address.hpp"

namespace sacache::ibacm {

// An ACM_STATUS code, and with success the path.
struct Result {
    std::uint8_t status = ACM_STATUS_SUCCESS;
    ibv_path_record path{};
};

class Request {
public:
    // Which of the provider's functions got it.
    enum class Call { resolve, query };

    Request(const acm_msg& message, std::uint64_t client, Call call);

    // The status that a malformed request earns, or zero.
    std::uint8_t fault() const { return fault_; }
    bool is_from_kernel() const;
    bool forces_sa_query() const { return flags_ & ACM_FLAGS_QUERY_SA; }
    // What is not cached is to fail at once.
    bool wants_no_delay() const { return (flags_ & ACM_FLAGS_NODELAY) && !forces_sa_query(); }

    // Zero where the request leaves a field open.
    const ibv_path_record& path() const { return path_; }
    // The destination, if it has yet to be turned into a GID.
    const std::optional<Address>& host() const { return host_; }

    // Exactly once: ibacm frees a kernel's request, and counts a client's.
    void respond(const Result& result) const noexcept;

private:
    void read_addresses(const acm_msg& message);

    acm_hdr header_;
    std::uint64_t client_;
    Call call_;
    std::uint8_t fault_ = 0;
    std::uint32_t flags_ = 0;
    ibv_path_record path_{};
    std::optional<Address> host_;
    // The source that ibacm chose for a client that named none, which goes back to it.
    std::optional<acm_ep_addr_data> chosen_source_;
};

} // namespace sacache::ibacm
