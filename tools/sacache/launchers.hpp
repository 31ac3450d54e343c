// Has a job launcher pass sacache's variables on to its ranks, on other hosts too.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace sacache {

enum class Launcher { none, openmpi, hydra, srun };
inline constexpr std::array launcher_names{"none", "openmpi", "hydra", "srun"};

// By what `program` really is, since every MPI has an mpirun.
Launcher recognise_launcher(const std::string& program);

struct Launch {
    std::vector<std::string> words;
    // What the ranks need. The launcher has these in its own environment.
    std::map<std::string, std::string> variables;
    // Given a value that the user sets for the ranks, returns it with ours added.
    std::function<std::string(const std::string& name, const std::string& value)> merge;
};

// Adds to the launcher's options, or to its settings in our environment. What the user passes on is kept.
void pass_variables_on(Launcher launcher, Launch& launch);

} // namespace sacache
