// What a publisher asks the SA, and what it makes of silence and of refusals. Its caller does the I/O.
#pragma once

#include "mad/port_state.hpp"
#include "publish/subnet.hpp"

#include <functional>
#include <stdexcept>

namespace sacache::publish {

// Tables could not be exact until an administrator acts. The text says why, and what to do.
struct Refusal : std::runtime_error {
    using runtime_error::runtime_error;
};

// The SA was away, or changed its answers during the pass. A later pass may succeed.
struct Disturbed : std::runtime_error {
    using runtime_error::runtime_error;
};

// Waits for the whole response, whatever its status. Empty if none comes.
using AskSa = std::function<std::vector<std::uint8_t>(const SaPacket& request)>;

// Every call may throw Refusal or Disturbed.
class SaReader {
public:
    SaReader(AskSa ask, const PortState& port, std::uint64_t sa_key)
        : ask_(std::move(ask)), port_(port), sa_key_(sa_key)
    {
    }

    // Call it first, since it also tests the key.
    bool has_qos();
    SmInfoRecord sm_info();
    Subnet subnet();
    // The first path between the one end that `query` names and every port.
    std::vector<RecordWords> paths(PathQuery query);

    // Of the last table of paths that had any.
    const Framing& framing() const { return framing_; }
    std::uint64_t queries() const { return queries_; }
    std::uint64_t records() const { return records_; }

private:
    std::vector<std::uint8_t> send_with_key(SaPacket request);
    std::vector<std::uint8_t> checked_response(const SaPacket& request, const char* what);
    template <class Record>
    std::vector<Record> table(const SaPacket& request, const char* what);

    AskSa ask_;
    PortState port_;
    std::uint64_t sa_key_;
    Framing framing_{};
    std::uint64_t queries_ = 0;
    std::uint64_t records_ = 0;
};

} // namespace sacache::publish
