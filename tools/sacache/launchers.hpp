// Has a job launcher pass sacache's variables on to its ranks, on other hosts too.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sacache {

// `openmpi` is any version of it, and `prrte` is known to be version 5 or later.
enum class Launcher { none, openmpi, hydra, srun, prrte };
inline constexpr std::array launcher_names{"none", "openmpi", "hydra", "srun", "prrte"};

// By what `program` really is, since every MPI has an mpirun.
Launcher recognise_launcher(const std::string& program);

// As execvp finds it. Empty if there is none.
std::filesystem::path find_executable(const std::string& name);

struct Launch {
    std::vector<std::string> words;
    // The path of the module that adds the preload in each rank. The launcher's own LD_PRELOAD and LD_LIBRARY_PATH stay
    // as they are, since a launcher would put them in the place of the values that its ranks were meant to have.
    std::string rank_setup;
    // The names of the other variables that the ranks need, which are in our environment.
    std::vector<std::string> variables;
};

// Adds to the launcher's options, or to its settings in our environment. Returns why the ranks may not get the
// variables, if so.
std::optional<std::string> pass_variables_on(Launcher launcher, Launch& launch);

// A launcher that these words may start and that we cannot instruct, as in `time mpirun` or `sbatch`. Empty if none.
std::string find_other_launcher(const std::vector<std::string>& words);

// The words, and the text of each script among them.
std::string text_with_scripts(const std::vector<std::string>& words);

} // namespace sacache
