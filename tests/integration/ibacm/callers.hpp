// ibacm's socket, for requests that ib_acme cannot make and for seeing every response.
#pragma once

#include "base/fd.hpp"
#include "support/sa_messages.hpp"
#include "support/wait.hpp"

#include <infiniband/acm.h>
#include <optional>
#include <vector>

namespace sacache::test {

using AcmRequest = std::vector<acm_ep_addr_data>;

// These three are shaped as ib_acme's. An address is a name, unless it reads as an IP address.
AcmRequest by_gid(const RawGid& destination, uint32_t flags = 0);
AcmRequest by_lid(uint16_t destination, uint32_t flags = 0);
AcmRequest by_address(const std::string& source, const std::string& destination, uint32_t flags = 0);

std::string path_text(const ibv_path_record& path);

struct AcmReply {
    int status = 0;
    uint64_t tid = 0;
    ibv_path_record path{};

    // The path in hex, or else the status: equal for equal answers.
    std::string text() const { return status ? "status " + std::to_string(status) : path_text(path); }
};

// A program on ibacm's socket.
class AcmClient {
public:
    AcmClient();
    static bool can_connect();

    // Returns the TID. ibacm reads one request at a time, so this waits until it has taken the last one.
    uint64_t send(const AcmRequest& request);
    // Empty if none comes in time.
    std::optional<AcmReply> receive(Duration limit = wait_limit);
    // Throws unless the next response is this request's.
    AcmReply ask(const AcmRequest& request);
    // By ACM_CNTR_*: ibacm's totals, or those of the endpoint with that address.
    std::vector<uint64_t> counters(const std::string& address = {});

private:
    void transmit(acm_msg& message, const AcmRequest& entries);
    bool take(void* buffer, size_t size, Duration limit);

    Fd socket_;
    uint64_t last_tid_ = 0;
};

} // namespace sacache::test
