// What the agent costs its host: while idle, under notices, and for a miss.
#include "bench/meter.hpp"
#include "bench/parts.hpp"
#include "support/client.hpp"
#include "support/fake/fake_fabric.hpp"
#include "support/fake/opensm_fabric.hpp"

#include <filesystem>
#include <list>
#include <nlohmann/json.hpp>
#include <thread>

namespace sacache::test {
namespace {

double wake_ups_of(pid_t pid)
{
    const std::string label = "\nvoluntary_ctxt_switches:";
    double count = 0;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/task")) {
        const std::string status = read_file(thread.path() / "status");
        count += std::stod(status.substr(status.find(label) + label.size()));
    }
    return count;
}

// Adds the CPU time and the wake-ups for each second of `action`.
template <class Action>
void measure_agent(Results& results, const std::string& name, pid_t agent, Action action)
{
    const double cpu = cpu_time_of(agent), wake_ups = wake_ups_of(agent), start = nanoseconds_on(CLOCK_MONOTONIC);
    action();
    const double seconds = (nanoseconds_on(CLOCK_MONOTONIC) - start) / 1e9;
    results.add(name + " cpu", (cpu_time_of(agent) - cpu) / seconds);
    results.add(name + " wake-ups", (wake_ups_of(agent) - wake_ups) / seconds);
}

nlohmann::json first_port_of(const Rig& rig)
{
    return nlohmann::json::parse(rig.sacache({"status", "--json"}).out).at("ports").at(0);
}

} // namespace

void idle_agent(Results& results)
{
    FakeFabric rig;
    const pid_t agent = rig.start_agent().pid();
    std::list<Client> holders;
    for (unsigned holder = 0; holder < 256; ++holder) {
        const Request join = join_request(test_mgid(1 + holder % 16), rig_host(0).gid());
        require(holders.emplace_back(rig.cached()).ask(join).ok(), "a join failed");
    }
    require(first_port_of(rig).at("multicast").at("holds") == holders.size(), "not every join is a hold");
    for (int round = 0; round < 5; ++round)
        measure_agent(results, "idle", agent, [] { std::this_thread::sleep_for(5s); });
}

void notice_storm(Results& results)
{
    constexpr int hosts = 40'000, rounds = 5, notices_in_round = 100;
    for (const int replicas : {1, 8}) {
        FakeFabric rig({.hosts = hosts});
        rig.configure(exact_answers_only + exact_keys);
        const pid_t agent = rig.start_agent().pid();
        for (int replica = 1; replica <= replicas; ++replica)
            succeed(rig.sacache({"warm", "--service-id", std::to_string(replica)}));
        require(eventually([&] { return first_port_of(rig).at("signals").at("notices") == "live"; }), "no notices");
        const int before = first_port_of(rig).at("entries");
        require(before >= replicas * hosts, "a replica is missing");

        std::vector<Peer> peers = shuffled_peers(hosts);
        std::erase_if(peers, [](Peer peer) { return peer.index == 0; });
        auto next = peers.begin();
        for (int round = 0; round < rounds; ++round)
            measure_agent(results, "notices " + std::to_string(replicas), agent, [&] {
                auto due = Clock::now();
                for (int notice = 0; notice < notices_in_round; ++notice) {
                    rig.with_sa([&](ModelSa& sa) { sa.set_up(next++->index, false); });
                    std::this_thread::sleep_until(due += 10ms);
                }
            });
        const int left = before - replicas * rounds * notices_in_round;
        require(eventually([&] { return first_port_of(rig).at("entries") == left; }),
                "not every notice dropped one path from each replica");
    }
}

void misses_on_real_descriptors(Results& results)
{
    OpenSmFabric rig({.hosts = 2048});
    rig.configure(exact_answers_only);
    rig.start_agent();
    Meter plain(rig.plain()), cached(rig.cached());
    const auto misses = [&](int window) {
        succeed(rig.sacache({"flush"}));
        rig.gate().take_traffic();
        const double time = cached("pass", few, window);
        require(rig.gate().traffic().paths() == few, "not every lookup was one miss");
        return time;
    };
    take_turns(results, 15,
               {{"real fd miss", [&] { return misses(1); }},
                {"real fd plain", [&] { return plain("pass", few); }},
                {"real fd pipelined miss", [&] { return misses(32); }},
                {"real fd pipelined plain", [&] { return plain("pass", few, 32); }}});
}

} // namespace sacache::test
