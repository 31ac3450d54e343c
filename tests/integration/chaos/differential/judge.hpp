#pragma once

#include "integration/chaos/differential/tested_host.hpp"

namespace sacache::test {

// A time for which the machine kept the agent, or the test's own thread, from running.
struct Stall {
    Duration from, until;
};

struct Verdict {
    // The violations of each kind. A busy machine can cause the first two, but never the others.
    std::vector<std::string> load, success;
    std::vector<std::string> membership, answers;
    // The requests that had to succeed, and the answers that were compared with the SA's.
    size_t judged = 0, compared = 0;
    // In queries, with tables weighed by their records.
    size_t wire_load = 0, cached_load = 0;
};

// Compares two hosts that have played the workload side by side.
Verdict judge(const Workload& workload, TestedHost& wire, TestedHost& cached, const std::vector<Stall>& stalls);

} // namespace sacache::test
