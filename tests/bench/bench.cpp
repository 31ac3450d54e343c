// bench DIRECTORY [PART...]: measures, prints the tables, and leaves them in the directory for scripts/bench.
// Contenders take turns batch by batch, so that a change in the machine's load falls on all alike.
#include "bench/meter.hpp"
#include "bench/results.hpp"
#include "bench/timing.hpp"
#include "bench/yardsticks.hpp"
#include "support/fake/channel.hpp"
#include "support/fake/fake_fabric.hpp"
#include "support/fake/footprint.hpp"
#include "support/fake/job.hpp"

#include <iostream>
#include <spawn.h>
#include <sys/wait.h>

namespace sacache::test {
namespace {

constexpr int few = 2000, many = 48'000;
constexpr auto exact_answers_only = "audit_interval = \"1h\"\nwarm_after = \"never\"\n";

using Contest = std::map<std::string, Batch>;

void take_turns(Results& results, int rounds, const Contest& contest)
{
    while (rounds-- > 0)
        for (const auto& [name, batch] : contest)
            results.keep_least(name, batch());
}

void require(bool condition, const std::string& complaint)
{
    if (!condition)
        throw std::runtime_error(complaint);
}

void succeed(const Outcome& outcome)
{
    require(outcome.status == 0, outcome.err);
}

double cpu_time_of(pid_t pid)
{
    clockid_t clock = 0;
    require(clock_getcpuclockid(pid, &clock) == 0, "cannot read a process's CPU time");
    return nanoseconds_on(clock);
}

void measure_hits(Results& results, int paths)
{
    FakeFabric warmed({.hosts = paths}), asked({.hosts = paths});
    succeed(warmed.sacache({"warm"}));
    asked.configure(exact_answers_only);
    asked.start_agent();
    Meter replica(warmed.cached()), exact(asked.cached()), api(warmed.plain(), "api-meter");
    exact("pass", paths, 32);
    warmed.gate().take_traffic();
    asked.gate().take_traffic();

    const auto size = " " + std::to_string(paths);
    Contest contest{{"floor" + size, floor_lookups(paths)},
                    {"opasadb" + size, opasadb_lookups(paths)},
                    {"api" + size, [&] { return api("hits", paths); }},
                    {"replica" + size, [&] { return replica("hits", paths); }},
                    {"exact" + size, [&] { return exact("hits", paths); }}};
    take_turns(results, 15, contest);
    if (paths == few) {
        results.set("allocations", replica("allocations", paths) + exact("allocations", paths));
        // The first one is fatal, so each meter counts to one at most.
        results.set("system calls",
                    !replica.passes_without_system_call(paths) + !exact.passes_without_system_call(paths));
    }
    require(warmed.gate().traffic().paths() + asked.gate().traffic().paths() == 0, "not every lookup was a hit");
}

void hits(Results& results)
{
    measure_hits(results, few);
    measure_hits(results, many);
}

void scaling(Results& results)
{
    FakeFabric rig;
    rig.configure(exact_answers_only);
    rig.start_agent();
    const int cores = static_cast<int>(std::clamp(std::thread::hardware_concurrency(), 2U, 64U));
    std::vector<Meter> readers;
    for (int core = 0; core < cores; ++core)
        readers.emplace_back(rig.cached())("pass", few, 32);

    // Has the agent write the very entries that the others read, up to 5,000 a second, until the end of the scope.
    rig.gate().set_fault({.service_time = 200us});
    Meter writer(rig.cached().with("SACACHE_MODE", "refresh"));
    for (int pass = 0; pass < 200; ++pass)
        writer.begin("pass", few);

    const auto in_processes = [&] {
        for (auto& reader : readers)
            reader.begin("hits", few);
        double sum = 0;
        for (auto& reader : readers)
            sum += reader.result();
        return sum / cores;
    };
    take_turns(results, 25,
               {{"hit alone", [&] { return readers[0]("hits", few); }},
                {"hit in processes", in_processes},
                {"hit in threads", [&] { return readers[0]("hits", few, cores); }}});
}

void measure_opensm_table(Results& results)
{
    Fabric fabric({.hosts = 2048, .sm_preload = with_channel(0).sm_preload});
    const int channel = connect_to_channel(fabric);
    auto table = paths_from(rig_host(0).gid(), 0);
    table.mad.comp_mask = htobe64(path_mask::sgid);
    for (int round = 0; round < 10; ++round) {
        const double start = cpu_time_of(fabric.sm().pid());
        write_to_channel(channel, table.mad);
        const size_t records = (read_from_channel(channel).size() - sa_header_size) / sizeof(ibv_path_record);
        results.keep_least("opensm cpu a record",
                           (cpu_time_of(fabric.sm().pid()) - start) / static_cast<double>(records));
    }
    close(channel);
}

void opensm(Results& results)
{
    measure_opensm_table(results);
    Fabric fabric({.hosts = 2048});
    Host& host = fabric.host();
    host.configure(exact_answers_only);
    host.start_agent();
    Meter plain(host.plain()), cached(host.cached());

    const auto misses = [&](int window) {
        succeed(host.sacache({"flush"}));
        fabric.traffic().reset();
        const double time = cached("pass", few, window);
        require(fabric.traffic().path_queries() == few, "not every lookup was one miss");
        return time;
    };
    const auto pipelined = [&] {
        const double start = cpu_time_of(fabric.sm().pid());
        const double time = plain("pass", few, 32);
        results.keep_least("opensm cpu a get", (cpu_time_of(fabric.sm().pid()) - start) / few);
        return time;
    };
    take_turns(results, 7,
               {{"opensm 2000", [&] { return plain("pass", few); }},
                {"miss", [&] { return misses(1); }},
                {"pipelined opensm", pipelined},
                {"pipelined miss", [&] { return misses(32); }}});
    take_turns(results, 15, {{"hit on ibsim", [&] { return cached("hits", few); }}});
    take_turns(results, 40, {{"smps plain", [&] { return plain("smps", 500); }}, {"smps cached", [&] {
                                                                                      return cached("smps", 500);
                                                                                  }}});
}

void other_traffic(Results& results)
{
    FakeFabric rig;
    rig.start_agent();
    Meter plain(rig.plain()), cached(rig.cached());
    cached("pass", 10);
    take_turns(results, 40, {{"others plain", [&] { return plain("others", 500); }}, {"others cached", [&] {
                                                                                          return cached("others", 500);
                                                                                      }}});
}

double bytes_in(const std::string& directory)
{
    double bytes = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(directory))
        bytes += entry.is_regular_file() ? static_cast<double>(entry.file_size()) : 0;
    return bytes;
}

void replica(Results& results)
{
    for (const int paths : {many / 10, many}) {
        const auto size = " " + std::to_string(paths);
        FakeFabric rig({.hosts = paths});
        const pid_t agent = rig.start_agent().pid();
        Meter(rig.cached())("pass", 1); // So that the table of exact answers exists already.
        const double files = bytes_in(rig.run_directory());
        const long kib = Footprint::of(agent).private_kib;
        for (int round = 0; round < 7; ++round) {
            succeed(rig.sacache({"flush"}));
            const double start = cpu_time_of(agent);
            succeed(rig.sacache({"warm"}));
            results.keep_least("warm" + size, cpu_time_of(agent) - start);
        }
        results.set("replica bytes" + size, bytes_in(rig.run_directory()) - files);
        results.set("agent bytes" + size, 1024.0 * static_cast<double>(Footprint::of(agent).private_kib - kib));
    }
}

void job_start(Results& results)
{
    for (const std::string name : {"job plain", "job cold", "job warm"}) {
        FakeFabric rig;
        if (name == "job warm")
            succeed(rig.sacache({"warm"}));
        Job job(name == "job plain" ? rig.plain() : rig.cached(), {.ranks = 256});
        const double start = nanoseconds_on(CLOCK_MONOTONIC);
        job.run();
        results.set(name, nanoseconds_on(CLOCK_MONOTONIC) - start);
        results.set(name + " queries", static_cast<double>(rig.gate().traffic().paths()));
    }
}

double time_true_under(const std::string& library)
{
    constexpr int runs = 20;
    std::string program = "/bin/true", preload = "LD_PRELOAD=" + library;
    char* const arguments[] = {program.data(), nullptr};
    char* const environment[] = {preload.data(), nullptr};
    const double start = nanoseconds_on(CLOCK_MONOTONIC);
    for (int run = 0; run < runs; ++run) {
        pid_t child = 0;
        int status = 0;
        require(posix_spawn(&child, arguments[0], nullptr, nullptr, arguments, environment) == 0 &&
                    waitpid(child, &status, 0) == child && status == 0,
                "/bin/true failed");
    }
    return (nanoseconds_on(CLOCK_MONOTONIC) - start) / runs;
}

void start_up(Results& results)
{
    take_turns(results, 50,
               {{"true empty", [] { return time_true_under(build_path("tests/bench/libempty.so")); }},
                {"true cached", [] { return time_true_under(sacache_preload()); }}});
}

} // namespace
} // namespace sacache::test

int main(int argc, char** argv)
try {
    using namespace sacache::test;
    const std::map<std::string, void (*)(Results&)> parts{
        {"hits", hits},       {"job", job_start},   {"opensm", opensm},    {"other", other_traffic},
        {"replica", replica}, {"scaling", scaling}, {"start-up", start_up}};
    require(argc > 1, "usage: bench DIRECTORY [PART...]");
    const std::set<std::string> chosen(argv + 2, argv + argc);
    for (const auto& name : chosen)
        require(parts.contains(name), "there is no part '" + name + "'; see --help");

    Results results;
    for (const auto& [name, measure] : parts) {
        if (!chosen.empty() && !chosen.contains(name))
            continue;
        std::cout << "Measuring: " << name << std::endl;
        measure(results);
    }
    const int missed = results.report(argv[1]);
    std::cout << "\nTargets missed: " << missed << '\n';
} catch (const std::exception& error) {
    std::cerr << "bench: " << error.what() << '\n';
    return 1;
}
