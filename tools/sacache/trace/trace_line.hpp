// A traced request, for people and for JSON.
#pragma once

#include "proto/trace_messages.hpp"

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace sacache {

std::string trace_heading();
// Printable, and without a line end.
std::string trace_text(const TracedRequest& line, const std::string& port, const std::string& user);
nlohmann::json trace_json(const TracedRequest& line, const std::string& port, const std::string& user);

} // namespace sacache
