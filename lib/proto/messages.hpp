// What clients and the agent say to each other. Both are on one host, so structs go as they are.
#pragma once

#include "mad/sa_mad.hpp"
#include "table/policy.hpp"

namespace sacache {

// Raise it when a message changes. Either side hangs up on another version, and the client uses the wire.
inline constexpr std::uint32_t protocol_version = 1;

// A reply has the id of its request. Numbers are never reused.
enum class MessageType : std::uint16_t {
    // Hello, with a ClientPage as a sealed memfd. It ties the connection to a port; only refusal is answered.
    hello = 1,
    // Text that says why the agent is hanging up.
    refused = 2,
    // Empty, and answered by itself.
    ping = 3,
    // JSON in both directions, from the command. It needs no hello.
    control = 4,
    // Empty. Answered by itself, once the agent has given up the port's Report registration.
    yield_reports = 5,
    // Empty, and not answered. The client's RequestLog is filling up.
    read_log = 6,
    // proto/trace_messages.hpp has its body. The agent sends these after the command "trace".
    traced = 7,

    // A Submission. One of the next three answers it.
    query = 10,
    // An Arrival, followed by the MAD.
    answer = 11,
    // Empty. The client is to use the wire.
    declined = 12,
    // Empty. The SA did not answer within the budget.
    timed_out = 13,

    // A Submission of a join or a leave, with a MembershipTicket. It is answered as a query is, or by the next two.
    membership = 20,
    // Empty. The agent cannot count the sender, which is to use the wire.
    holder_unknown = 21,
    // Empty. The policy leaves it to the wire.
    uncounted = 22,

    // proto/warm_messages.hpp has these: a WarmRequest, answered by any number of WarmProgress and one WarmResult.
    warm = 30,
    warm_progress = 31,
    warm_result = 32,

    // proto/api_messages.hpp has these. An Interest. From then on the agent sends `dropped`, with id 0 and the GIDs.
    watch = 40,
    dropped = 41,
    // A Gid. Answered by itself, with an InvalidateResult.
    invalidate = 42,
    // Empty. Answered by itself, with PortCounters.
    counters = 43,

    // proto/cm_messages.hpp has these. The first three are empty, a CmListen and its handle; a CmResult answers each.
    cm_claim = 60,
    cm_listen = 61,
    cm_unlisten = 62,
    // A CmDelivery, in either direction, and not answered.
    cm_mad = 63,
};

struct MessageHeader {
    std::uint32_t version = protocol_version;
    MessageType type{};
    // Nonzero if the body goes on in the next packet.
    std::uint16_t continued = 0;
    std::uint64_t id = 0;
};

struct Message {
    MessageType type{};
    std::uint64_t id = 0;
    Bytes body;
};

struct Hello {
    Guid port{};
    // Not verified: it only selects rules of the policy.
    char program[sizeof Caller::program] = {};
    Origin origin = Origin::umad;
    std::uint8_t unused[7] = {};
};

// A request to the SA, as a program sent it.
struct Submission {
    enum Flag : std::uint32_t {
        // Ask the SA even if the answer is cached.
        refresh = 1 << 0,
        // Of a query: ask again while the SA is BUSY, instead of passing that on.
        retry_when_busy = 1 << 1,
    };

    SaPacket mad{};
    ib_mad_addr_t address{};
    std::uint32_t flags = 0;
    // The caller's timeout for one try, and for all of them.
    Millis timeout = 0;
    Millis budget = 0;
    // It can only tighten the policy.
    Millis max_age = forever;
    // For the type of message to define.
    std::uint64_t token = 0;
    std::uint64_t serial = 0;
};

// How a response arrived.
struct Arrival {
    std::uint8_t sl = 0;
    std::uint8_t path_bits = 0;
    std::uint8_t unused[6] = {};
};

// Each client counts in a page of its own, so that hits write to no shared cache line.
struct Counters {
    std::uint64_t hits;
    // SA requests that went to the wire.
    std::uint64_t passed;
};

} // namespace sacache
