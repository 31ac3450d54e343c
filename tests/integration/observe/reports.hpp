// Reads `sacache report --json`.
#pragma once

#include "support/fake/gate.hpp"
#include "support/ibsim/fabric_fixture.hpp"

#include <nlohmann/json.hpp>

namespace sacache::test {

using Json = nlohmann::json;
// By "ATTRIBUTE REASON", followed by the rule if there is one.
using AtSa = std::map<std::string, int>;

inline const std::string observe_all = "[[rule]]\nmode = 'observe'\n";

inline size_t mads_in(const Traffic& traffic)
{
    return traffic.requests() + traffic.report_answers;
}

// For a Host or a Rig.
template <class Place>
Json report_of(const Place& place)
{
    return Json::parse(succeeds(place.sacache({"report", "--json"})));
}

inline AtSa at_sa_in(const Json& report)
{
    AtSa counts;
    for (const Json& row : report.at("at_sa")) {
        const std::string rule = row.at("rule").is_null() ? "" : ' ' + row.at("rule").get<std::string>();
        counts[row.at("attribute").get<std::string>() + ' ' + row.at("reason").get<std::string>() + rule] =
            row.at("requests");
    }
    return counts;
}

inline void check_at_sa(const Json& report, const AtSa& expected)
{
    CHECK(Json(at_sa_in(report)) == Json(expected));
}

} // namespace sacache::test
