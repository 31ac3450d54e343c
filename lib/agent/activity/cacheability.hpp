#pragma once

#include "mad/query_key.hpp"
#include "proto/request_log.hpp"
#include "proto/trace_messages.hpp"

namespace sacache {

// Why no policy could have kept this request from the SA. With Reason::none, `key` is what the rules see.
Reason why_not_cacheable(const LogEntry& sent, const PortState& port, QueryKey& key);

} // namespace sacache
