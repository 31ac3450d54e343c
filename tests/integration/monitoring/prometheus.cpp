#include "integration/monitoring/prometheus.hpp"

#include <doctest/doctest.h>
#include <sstream>

namespace sacache::test {

Samples samples_in(const std::string& metrics)
{
    Samples samples;
    std::istringstream lines(metrics);
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with('#'))
            continue;
        std::string series = line.substr(0, line.rfind(' '));
        series.ends_with('}') ? void(series.back() = ',') : series.push_back('{');
        samples[series + R"(instance="node1"})"] = line.substr(line.rfind(' ') + 1);
    }
    return samples;
}

Samples held_steady(const std::string& metrics)
{
    Samples series = samples_in(metrics);
    REQUIRE(series.contains(timestamp_series));
    for (auto& [name, values] : series)
        values += name == timestamp_series ? "+60x20" : "+0x20";
    return series;
}

void check_alerts_on(const Samples& series, const std::vector<std::string>& alerts)
{
    using Json = nlohmann::json;
    Json firing{{"expr", R"(count by (alertname) (ALERTS{alertstate="firing"}))"},
                {"eval_time", "20m"},
                {"exp_samples", Json::array()}};
    for (const std::string& alert : alerts)
        firing["exp_samples"].push_back({{"labels", "{alertname=\"" + alert + "\"}"}, {"value", 1}});
    Json test{{"interval", "1m"}, {"promql_expr_test", Json::array({firing})}};
    for (const auto& [name, values] : series)
        test["input_series"].push_back({{"series", name}, {"values", values}});

    // JSON is YAML too.
    const TempDir directory;
    write_file(directory / "test.yml",
               Json{{"rule_files", Json::array({source_path("packaging/monitoring/alerts.yml")})},
                    {"tests", Json::array({test})}}
                   .dump());
    const Outcome verdict = run({{"promtool", "test", "rules", directory / "test.yml"}});
    CHECK_MESSAGE(verdict.status == 0, verdict.out, verdict.err);
}

Prometheus::Prometheus(const std::vector<std::string>& scrapes)
{
    last_scrape_at_ = std::time(nullptr) - 60 * static_cast<long>(scrapes.size() + 1);
    std::string history;
    for (const std::string& scrape : scrapes) {
        last_scrape_at_ += 60;
        for (const auto& [series, value] : samples_in(scrape))
            history.append(series).append(" ").append(value).append(" " + std::to_string(last_scrape_at_) + '\n');
    }
    write_file(directory_ / "history", history + "# EOF\n");
    const Outcome loaded =
        run({{"promtool", "tsdb", "create-blocks-from", "openmetrics", directory_ / "history", directory_ / "data"}});
    REQUIRE_MESSAGE(loaded.status == 0, loaded.out, loaded.err);

    // With no target to scrape.
    write_file(directory_ / "config.yml", "rule_files: ['" + source_path("packaging/monitoring/alerts.yml") + "']\n");
    server_.emplace(Command{{"prometheus", "--config.file", directory_ / "config.yml", "--storage.tsdb.path",
                             directory_ / "data", "--web.listen-address", "127.0.0.1:0"}});
    const std::string listening = "\"Listening on\" address=";
    std::string log;
    const auto is_ready = [&] {
        return contains(log = server_->errors(), "Server is ready") && contains(log, listening);
    };
    REQUIRE(eventually([&] { return is_ready() || !server_->running(); }));
    REQUIRE_MESSAGE(is_ready(), log);
    const size_t address = log.find(listening) + listening.size();
    url_ = "http://" + log.substr(address, log.find_first_of(" \n", address) - address);
}

std::vector<double> Prometheus::query(const std::string& expression) const
{
    const Outcome answer = run(
        {{"promtool", "query", "-o", "json", "instant", "--time", std::to_string(last_scrape_at_), url_, expression}});
    REQUIRE_MESSAGE(answer.status == 0, expression, ": ", answer.err);
    std::vector<double> values;
    for (const nlohmann::json& sample : nlohmann::json::parse(answer.out))
        values.push_back(std::stod(sample.at("value").at(1).get<std::string>()));
    return values;
}

} // namespace sacache::test
