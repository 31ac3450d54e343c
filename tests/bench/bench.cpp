// bench DIRECTORY [--against PREFIX] [PART...]: measures, prints the tables, and leaves them in the directory for
// scripts/bench. Contenders take turns batch by batch, so that a change in the machine's load falls on all alike.
#include "bench/meter.hpp"
#include "bench/parts.hpp"
#include "support/fake/channel.hpp"
#include "support/fake/fake_fabric.hpp"
#include "support/fake/footprint.hpp"

#include <filesystem>
#include <iostream>
#include <list>
#include <set>
#include <spawn.h>
#include <sys/wait.h>

namespace sacache::test {
namespace {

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
        results.add("opensm cpu a record", (cpu_time_of(fabric.sm().pid()) - start) / static_cast<double>(records));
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
        results.add("opensm cpu a get", (cpu_time_of(fabric.sm().pid()) - start) / few);
        return time;
    };
    take_turns(results, 15,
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
            results.add("warm" + size, cpu_time_of(agent) - start);
        }
        results.add("replica bytes" + size, bytes_in(rig.run_directory()) - files);
        results.add("agent bytes" + size, 1024.0 * static_cast<double>(Footprint::of(agent).private_kib - kib));
    }
}

// From the first process's start to the last one's end. They ask together, once all have opened their port.
void run_job(Results& results, const std::string& name, FakeFabric& rig, const Command& command, int peers)
{
    const double start = nanoseconds_on(CLOCK_MONOTONIC);
    std::list<Meter> ranks;
    while (ranks.size() < 256)
        ranks.emplace_back(command);
    for (Meter& rank : ranks)
        rank("services", 0);
    for (Meter& rank : ranks)
        rank.begin("pass", peers);
    for (Meter& rank : ranks)
        succeed(rank.process().finish(5 * wait_limit));
    results.add(name, nanoseconds_on(CLOCK_MONOTONIC) - start);
    results.add(name + " queries", static_cast<double>(rig.gate().take_traffic().paths()));
}

void cached_job_start(Results& results)
{
    for (int round = 0; round < 7; ++round) {
        FakeFabric cold, warmed;
        run_job(results, "job cold", cold, cold.cached(), 2048);
        succeed(warmed.sacache({"warm"}));
        run_job(results, "job warm", warmed, warmed.cached(), 2048);
        run_job(results, "job idle", warmed, warmed.cached(), 0);
    }
}

// Once, since it takes longer than all the rest.
void plain_job_start(Results& results)
{
    FakeFabric rig;
    run_job(results, "job plain", rig, rig.plain(), 2048);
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
    require(argc > 1, "usage: bench DIRECTORY [--against PREFIX] [PART...]");
    const bool compares = argc > 3 && argv[2] == std::string("--against");
    const std::string other_prefix = compares ? std::filesystem::absolute(argv[3]) : "";
    const std::map<std::string, std::function<void(Results&)>> parts{
        {"hits", [&](Results& results) { hits(results, other_prefix); }},
        {"idle", idle_agent},
        {"job", cached_job_start},
        {"job-plain", plain_job_start},
        {"misses", misses_on_real_descriptors},
        {"notices", notice_storm},
        {"opensm", opensm},
        {"other", other_traffic},
        {"replica", replica},
        {"scaling", scaling},
        {"start-up", start_up},
    };
    const std::set<std::string> chosen(argv + (compares ? 4 : 2), argv + argc);
    for (const auto& name : chosen)
        require(parts.contains(name), "there is no part '" + name + "'; see --help");

    Results results;
    for (const auto& [name, measure] : parts) {
        if (!chosen.empty() && !chosen.contains(name))
            continue;
        std::cout << "Measuring: " << name << std::endl;
        measure(results);
    }
    results.report(argv[1]);
} catch (const std::exception& error) {
    std::cerr << "bench: " << error.what() << '\n';
    return 1;
}
