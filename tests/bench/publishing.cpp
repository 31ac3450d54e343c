// What a publisher's pass costs OpenSM beside every host fetching its own table, and what it costs the publisher.
#include "bench/parts.hpp"
#include "bench/tree_model.hpp"
#include "support/fake/opensm_fabric.hpp"

#include <filesystem>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace sacache::test {
namespace {

constexpr int real_hosts = 2048;
constexpr int projected_hosts = 40'000;
constexpr int round_count = 9;
const char* const ways[] = {"By leaf", "Engine declared"};

double cpu_seconds(pid_t pid)
{
    return cpu_time_of(pid) / 1e9;
}

double peak_megabytes(pid_t pid)
{
    const std::string status = read_file(fmt::format("/proc/{}/status", pid));
    return std::stod(status.substr(status.find("VmHWM:") + 6)) * 1024 / 1e6;
}

void set_up_publisher(const Rig& rig)
{
    write_file(rig.directory() + "/sa.key", "1");
    std::filesystem::permissions(rig.directory() + "/sa.key", std::filesystem::perms::owner_read);
    rig.configure("notices = false\nsa_key_file = \"" + rig.directory() + "/sa.key\"");
    rig.sacache({"publish", "--new-key", "key"});
}

Command publish_command(const Rig& rig, bool is_declared, Arguments more = {})
{
    more.insert(more.begin(), {staged_bindir() + "/sacache", "publish", "--key", "key", "--output", "out"});
    if (is_declared)
        more.insert(more.end(), {"--routing-engine", "minhop"});
    return rig.plain(more);
}

// OpenSM's CPU seconds: for each way, for "own tables", and for one "path record" and one "other record".
Results measure_opensm()
{
    OpenSmFabric rig({.hosts = real_hosts});
    set_up_publisher(rig);
    const pid_t sm = rig.fabric().sm().pid();
    const double ports = real_hosts + FatTree{real_hosts}.switches() + 1;
    Results results;
    for (int round = 0; round < round_count; ++round) {
        double before = cpu_seconds(sm);
        for (int host = 0; host < real_hosts; ++host) {
            Request request =
                sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC, path_mask::sgid | path_mask::path_count);
            std::memcpy(&request.path().sgid, Fabric::gid(host).data(), sizeof(RawGid));
            request.path().reversible_numpath = 1;
            if (rig.ask_sa(request, host).size() !=
                sa_header_size + static_cast<size_t>(ports) * sizeof(ibv_path_record))
                throw std::runtime_error("OpenSM's table is not whole");
        }
        const double own_tables = cpu_seconds(sm) - before;
        const double path_record = own_tables / real_hosts / ports;
        results.add("own tables", own_tables);
        results.add("path record", path_record);

        for (const bool is_declared : {false, true}) {
            rig.gate().take_traffic();
            before = cpu_seconds(sm);
            const Outcome outcome = run(publish_command(rig, is_declared, {"--once", "--json"}));
            const double pass = cpu_seconds(sm) - before;
            if (outcome.status != 0)
                throw std::runtime_error(outcome.err);
            results.add(ways[is_declared], pass);
            const double paths = static_cast<double>(rig.gate().traffic().path_tables) * ports;
            if (is_declared)
                results.add("other record", (pass - paths * path_record) /
                                                (nlohmann::json::parse(outcome.out)["records"].get<double>() - paths));
        }
    }
    return results;
}

struct ModelPass {
    double records = 0;
    double path_records = 0;
    double ports = 0;
    double cpu_s = 0;
    double elapsed_s = 0;
    double megabytes = 0;
};

// As a service, so that the process is still there to be measured after its first pass.
ModelPass measure_on_model(int hosts, bool is_declared)
{
    TreeModel rig(hosts);
    set_up_publisher(rig);
    const auto begun = Clock::now();
    Process publisher(publish_command(rig, is_declared));
    const auto status = [&] { return read_file(rig.directory() + "/out/.status.json"); };
    if (!eventually([&] { return contains(status(), "\"pass\"") || contains(status(), "\"problem\""); }, 20min))
        throw std::runtime_error("the pass does not end: " + publisher.errors());
    const nlohmann::json pass = nlohmann::json::parse(status())["pass"];
    if (pass.is_null() || pass["hosts"] != hosts + 1)
        throw std::runtime_error("the pass failed: " + publisher.errors());
    const auto ports = static_cast<double>(rig.end_ports());
    return {.records = pass["records"],
            .path_records = static_cast<double>(rig.gate().traffic().path_tables) * ports,
            .ports = ports,
            .cpu_s = cpu_seconds(publisher.pid()),
            .elapsed_s = std::chrono::duration<double>(Clock::now() - begun).count(),
            .megabytes = peak_megabytes(publisher.pid())};
}

void report_opensm()
{
    const Results opensm = measure_opensm();
    const ModelPass large = measure_on_model(projected_hosts, true);
    const double table = opensm["path record"] * large.ports;
    const double declared =
        large.path_records * opensm["path record"] + (large.records - large.path_records) * opensm["other record"];

    fmt::print("| OpenSM's CPU time | {} hosts | Times less | {} hosts, projected |\n|---|--:|--:|--:|\n", real_hosts,
               projected_hosts);
    fmt::print("| Every host its own table | {:.0f} ms | | {:.0f} s |\n", opensm["own tables"] * 1e3,
               table * projected_hosts);
    for (const bool is_declared : {false, true}) {
        const Summary ratio = opensm.ratio("own tables", ways[is_declared]);
        fmt::print("| {} | {:.1f} ms | {:.0f} ({:.0f} to {:.0f}) | {:.1f} s |\n", ways[is_declared],
                   opensm[ways[is_declared]] * 1e3, ratio.median, ratio.lower, ratio.upper,
                   is_declared ? declared : declared + table * projected_hosts / TreeModel::hosts_per_leaf);
    }
    fmt::print("\n");
}

void report_model(bool is_declared)
{
    for (const int hosts : {12'000, 48'000}) {
        const ModelPass pass = measure_on_model(hosts, is_declared);
        fmt::print("| {}, {} hosts | {:.2f} million | {:.2f} s | {:.1f} s | {:.0f} MB |\n", ways[is_declared], hosts,
                   pass.records / 1e6, pass.cpu_s, pass.elapsed_s, pass.megabytes);
    }
}

} // namespace
} // namespace sacache::test

int main(int count, char** arguments)
try {
    const std::string part = count > 1 ? arguments[1] : "";
    if (count > 2 || (!part.empty() && part != "opensm" && part != "declared" && part != "by-leaf"))
        throw std::runtime_error("usage: publishing-bench [opensm | declared | by-leaf]");
    if (part.empty() || part == "opensm")
        sacache::test::report_opensm();
    if (part != "opensm")
        fmt::print("| The publisher on a model | Records read | CPU | Elapsed | Memory |\n|---|--:|--:|--:|--:|\n");
    if (part.empty() || part == "declared")
        sacache::test::report_model(true);
    if (part.empty() || part == "by-leaf")
        sacache::test::report_model(false);
} catch (const std::exception& error) {
    fmt::print(stderr, "publishing: {}\n", error.what());
    return 1;
}
