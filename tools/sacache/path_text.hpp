// Path records and queries, decoded for people and for JSON.
#pragma once

#include "mad/query_key.hpp"

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace sacache {

// Every field of the record, with the MTU in bytes and the rate in Gb/s.
nlohmann::json path_json(const RecordWords& record);

// The method, and each component that the query names.
nlohmann::json query_json(const QueryKey& key);

// The shape of a query, without its addresses: "Get by GID, service_id=0x1061388".
std::string query_text(const QueryKey& key);

// "2048" and "100G". A code that is not defined shows as such.
std::string mtu_text(std::uint8_t code);
std::string rate_text(std::uint8_t code);

} // namespace sacache
