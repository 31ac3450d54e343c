#pragma once

#include "support/fake/rig.hpp"

#include <set>

namespace sacache::test {

struct JobOptions {
    int ranks = 1;
    int peers = 2048;
    std::string by = "gid"; // Or "lid".
    std::string device = {};
    // So that hundreds of ranks do not starve the tests that run beside them.
    bool yielding = false;
};

// Processes that each ask for the path to every peer, each beginning with another. The constructor returns when all
// have opened their port; they begin together, on run().
class Job {
public:
    // The command gives the environment.
    Job(Command command, const JobOptions& options) : start_(options.by + (options.yielding ? " 1" : " 0"))
    {
        for (int rank = 0; rank < options.ranks; ++rank) {
            command.arguments = {build_path("tests/support/fake/job-rank"), std::to_string(options.peers),
                                 std::to_string(rank * (options.peers / options.ranks))};
            if (!options.device.empty())
                command.arguments.push_back(options.device);
            ranks_.emplace_back(command);
        }
        for (auto& rank : ranks_)
            rank.read_line();
    }

    // Returns the digest of the answers. Throws unless all ranks succeed in silence and agree on it.
    std::string run()
    {
        for (auto& rank : ranks_)
            rank.write_line(start_);
        std::set<std::string> digests;
        for (auto& rank : ranks_) {
            const auto outcome = rank.finish(5 * wait_limit);
            if (outcome.status != 0 || !outcome.err.empty())
                throw std::runtime_error("a rank ended with " + std::to_string(outcome.status) + ": " + outcome.err);
            digests.insert(outcome.out);
        }
        if (digests.size() != 1)
            throw std::runtime_error("the ranks got different answers");
        return *digests.begin();
    }

private:
    std::string start_;
    std::vector<Process> ranks_;
};

} // namespace sacache::test
