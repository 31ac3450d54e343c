#include "integration/demo/published_step.hpp"

#include "agent/features.hpp"
#include "integration/demo/screen.hpp"
#include "integration/published/cluster.hpp"

namespace sacache::demo {
namespace {

using test::PublishingCluster;

constexpr int max_warming_hosts = 32;

void require_success(const test::Outcome& outcome)
{
    if (outcome.status != 0)
        throw std::runtime_error("the step with published tables failed:\n" + outcome.out + outcome.err);
}

Cell tables_in(const test::Traffic& traffic, Tone tone = Tone::plain)
{
    return {std::to_string(traffic.table_records) + " records", tone};
}

test::Traffic warm_by_name(PublishingCluster& cluster, int hosts, const std::string& config)
{
    cluster.stop_agents();
    cluster.gate().take_traffic();
    for (int host = 0; host < hosts; ++host) {
        cluster.start_agent_on(host, config);
        if (!test::eventually([&] { return !cluster.port_status(host).is_null(); }))
            throw std::runtime_error("an agent did not start");
        require_success(cluster.sacache_on(host, {"warm", "h[0-" + std::to_string(cluster.fabric().size() - 1) + "]"}));
    }
    return cluster.gate().take_traffic();
}

} // namespace

void show_published_tables(int fabric_size)
{
    if (!has_published)
        return print_line({"\nThe step with published tables is skipped: the build has no libcurl", Tone::faint});
    const int hosts = std::min(fabric_size / 2, max_warming_hosts);
    PublishingCluster cluster({.hosts = fabric_size}, hosts + 1);
    print_line();
    print_row({"Published tables", Tone::bold}, {"each for itself", Tone::bold}, {"with a publisher", Tone::bold});
    print_line({std::to_string(hosts) + " hosts warm all " + std::to_string(fabric_size) +
                    " by name. This counts the path and node tables that OpenSM builds.",
                Tone::faint});
    const test::Traffic own = warm_by_name(cluster, hosts, "");

    test::Process publisher(cluster.publisher(hosts, {"--routing-engine", "minhop"}));
    if (!test::eventually([&] { return !test::read_file(cluster.output_of(hosts) + "/manifest").empty(); }))
        throw std::runtime_error("the publisher wrote nothing:\n" + publisher.errors());
    print_row({"  sacache publish, for all hosts"}, {"-"}, tables_in(cluster.gate().take_traffic()));
    const test::Traffic published =
        warm_by_name(cluster, hosts, cluster.published_at({"file://" + cluster.output_of(hosts)}));
    print_row({"  the hosts"}, tables_in(own), tables_in(published, Tone::good));

    const test::Outcome verified = cluster.sacache_on(hosts - 1, {"verify", "--sample", "200"});
    require_success(verified);
    print_line({"$ sacache verify\n" + verified.out.substr(0, verified.out.size() - 1), Tone::faint});
}

} // namespace sacache::demo
