#include "integration/monitoring/prometheus.hpp"
#include "support/client.hpp"
#include "support/fake/opensm_fabric.hpp"
#include "support/skip.hpp"

#include <cmath>
#include <doctest/doctest.h>

namespace sacache::test {
namespace {

// As Grafana sends it, with all hosts chosen.
std::string with_variables(std::string expression)
{
    for (const auto& [name, value] : {std::pair{"$instance", ".*"}, std::pair{"$window", "5m"}})
        for (size_t at = 0; (at = expression.find(name)) != std::string::npos;)
            expression.replace(at, std::strlen(name), value);
    return expression;
}

} // namespace

TEST_CASE("Prometheus answers every query of the dashboard from a real host's metrics")
{
    skip_without({"promtool", "prometheus"});
    OpenSmFabric rig({}, 2);
    rig.configure("audit_interval = '1h'\nwarm_after = 'never'\n");
    rig.start_agent();
    // So that there is a problem to list.
    rig.change_port(1, [](PortDescription& port) { port.active = false; });
    REQUIRE(eventually([&] { return contains(rig.sacache({"health"}).out, "is down"); }));

    // In each minute, one miss and three hits.
    Client client(rig.cached());
    REQUIRE(client.ask(join_request(test_mgid(1), rig_host(0).gid())).ok());
    std::vector<std::string> scrapes;
    for (int minute = 1; minute <= 7; ++minute) {
        for (int time = 0; time < 4; ++time)
            REQUIRE(client.ask(path_by_gid(rig_host(0).gid(), rig_host(minute).gid())).has_record());
        scrapes.push_back(rig.sacache({"metrics"}).out);
    }

    const Prometheus prometheus(scrapes);
    const auto dashboard = nlohmann::json::parse(read_file(source_path("packaging/monitoring/dashboard.json")));
    std::map<std::string, double> first_values;
    for (const nlohmann::json& panel : dashboard.at("panels"))
        for (const nlohmann::json& target : panel.at("targets")) {
            const std::string expression = with_variables(target.at("expr"));
            const std::vector<double> values = prometheus.query(expression);
            REQUIRE_MESSAGE(!values.empty(), expression);
            CHECK_MESSAGE(std::ranges::all_of(values, [](double value) { return std::isfinite(value); }), expression);
            first_values.try_emplace(panel.at("title"), values[0]);
        }
    CHECK(first_values.at("Agents up") == 1);
    CHECK(first_values.at("Hosts with a problem") == 1);
    CHECK(first_values.at("Hit rate") == doctest::Approx(0.75));
    CHECK(first_values.at("Requests") == doctest::Approx(3.0 / 60));
    CHECK(first_values.at("Net saving") == doctest::Approx(3.0 / 60));
    CHECK(first_values.at("Busiest programs") == doctest::Approx(4.0 / 60));
    CHECK(first_values.at("Cached answers") == 7);
    CHECK(first_values.at("Multicast") == 1);
}

} // namespace sacache::test
