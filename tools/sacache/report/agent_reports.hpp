#pragma once

#include "metrics/metric_set.hpp"

namespace sacache {

// Asks the agent for the report of each port in its `status`, and puts that into the port's object as "report". A port
// gets none if the agent is too old to have one. Throws NoAgent.
void add_reports(nlohmann::json& status);

// For a port that has one. Only its busiest programs get series of their own.
void add_report_metrics(Metrics& metrics, const Labels& labels, const nlohmann::json& port);

} // namespace sacache
