// What the parts of the benchmark share.
#pragma once

#include "bench/results.hpp"
#include "bench/timing.hpp"
#include "bench/yardsticks.hpp"
#include "support/process.hpp"

namespace sacache::test {

inline constexpr int few = 2000, many = 48'000;
inline constexpr auto exact_answers_only = "audit_interval = \"1h\"\nwarm_after = \"never\"\n";

using Contest = std::map<std::string, Batch>;

inline void take_turns(Results& results, int rounds, const Contest& contest)
{
    while (rounds-- > 0)
        for (const auto& [name, batch] : contest)
            results.add(name, batch());
}

inline void require(bool condition, const std::string& complaint)
{
    if (!condition)
        throw std::runtime_error(complaint);
}

inline void succeed(const Outcome& outcome)
{
    require(outcome.status == 0, outcome.err);
}

inline double cpu_time_of(pid_t pid)
{
    clockid_t clock = 0;
    require(clock_getcpuclockid(pid, &clock) == 0, "cannot read a process's CPU time");
    return nanoseconds_on(clock);
}

// In hits.cpp. `other_prefix` is where a build to compare with is installed or staged, or empty.
void hits(Results& results, const std::string& other_prefix);

// The parts in agent.cpp.
void idle_agent(Results& results);
void notice_storm(Results& results);
void misses_on_real_descriptors(Results& results);

} // namespace sacache::test
