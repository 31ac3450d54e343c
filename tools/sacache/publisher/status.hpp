// A publisher's status: a JSON file in its directory that only its own user can read, since it names hosts of every
// partition.
#pragma once

#include "publish/pass.hpp"

#include <nlohmann/json_fwd.hpp>

namespace sacache {

nlohmann::json pass_json(const publish::PassSummary& summary);
// Of an object that has the fields of pass_json(), and those that Publisher adds to them.
std::string pass_headline(const nlohmann::json& pass);
std::string pass_text(const nlohmann::json& pass);

// Both throw InputError. The state of a publisher that has not written for a while is read as "stopped".
void write_publisher_status(const std::string& directory, const nlohmann::json& status);
nlohmann::json read_publisher_status(const std::string& directory);

std::string publisher_status_text(const nlohmann::json& status);
std::string publisher_metrics(const nlohmann::json& status, bool as_json);

} // namespace sacache
