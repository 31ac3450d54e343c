#pragma once

#include "agent/core/cause.hpp"

namespace sacache {

// A request that has ended. What it refers to lasts only for the call that it is passed to.
struct RequestEvent {
    const Caller& caller;
    // Zero if it is not known.
    pid_t pid = 0;
    MadView request;
    Route route;
    Verdict verdict = Verdict::hit;
    Cause cause;
    Nanos sent_at = 0;
    Nanos latency = TracedRequest::unknown_latency;
    // Empty if none was seen. Of a long one it may be only the start.
    Bytes response;
    std::size_t response_length = 0;
    // A positive errno.
    int error = 0;
};

} // namespace sacache
