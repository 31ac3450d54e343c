// Which launcher a command is. launcher_settings.cpp has what each is told.
#include "launchers.hpp"

#include "base/text/text_file.hpp"

#include <algorithm>
#include <fstream>
#include <unistd.h>

namespace sacache {
namespace {

bool is_script(const std::filesystem::path& path)
{
    std::error_code error;
    std::array<char, 2> start{};
    return std::filesystem::is_regular_file(path, error) && std::ifstream(path).read(start.data(), start.size()) &&
           start == std::array{'#', '!'};
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names)
{
    return std::ranges::count(names, name) != 0;
}

} // namespace

std::filesystem::path find_executable(const std::string& name)
{
    const char* search = std::getenv("PATH");
    const bool has_path = name.find('/') != std::string::npos;
    for (const std::string& directory :
         has_path ? std::vector<std::string>{""} : split(search ? search : "/usr/bin:/bin", ":")) {
        std::error_code error;
        auto path = std::filesystem::path(directory) / name;
        if (std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0)
            return std::filesystem::canonical(path, error);
    }
    return {};
}

Launcher recognise_launcher(const std::string& program)
{
    const auto real = find_executable(program);
    const std::string name = real.filename();
    const std::string called = std::filesystem::path(program).filename();
    if (name == "srun" || called == "srun")
        return Launcher::srun;
    if (name == "orterun")
        return Launcher::openmpi;
    if (is_one_of(name, {"prterun", "prun"}) || called == "prterun")
        return Launcher::prrte;
    if (is_one_of(name, {"mpiexec.hydra", "mpirun.mpich", "mpiexec.mpich"}))
        return Launcher::hydra;
    // Open MPI 4's mpirun is a link to orterun.
    if (is_one_of(name, {"mpirun.openmpi", "mpiexec.openmpi"}))
        return Launcher::prrte;
    if (!is_one_of(name, {"mpirun", "mpiexec"}))
        return Launcher::none;

    // Only the files beside it identify it. Intel MPI's is a script, but so are those of sites and of Slurm.
    const auto has_beside = [&](const char* other) { return access((real.parent_path() / other).c_str(), X_OK) == 0; };
    if (is_script(real))
        return has_beside("impi_info") ? Launcher::hydra : Launcher::none;
    if (has_beside("ompi_info") == has_beside("mpiexec.hydra"))
        return Launcher::none;
    return has_beside("mpiexec.hydra") ? Launcher::hydra : has_beside("orted") ? Launcher::openmpi : Launcher::prrte;
}

std::string find_other_launcher(const std::vector<std::string>& words)
{
    for (const std::string& word : words)
        for (const std::string& part : split(word, " \t\n;&|()")) {
            std::string name = std::filesystem::path(part).filename();
            if (name.starts_with("mpirun.") || name.starts_with("mpiexec.") ||
                is_one_of(name, {"aprun", "bsub", "ibrun", "jsrun", "mpiexec", "mpirun", "mpirun_rsh", "orterun",
                                 "oshrun", "prterun", "prun", "qsub", "salloc", "sbatch", "srun"}))
                return name;
        }
    const std::string text = text_with_scripts({find_executable(words[0]), words.size() > 1 ? words[1] : ""});
    return text.find("srun") != text.npos && text.find("--export") != text.npos ? "srun" : "";
}

std::string text_with_scripts(const std::vector<std::string>& words)
{
    // Slurm's limit on a batch script.
    constexpr std::size_t max_script = 4 << 20;
    std::string text;
    for (const std::string& word : words)
        try {
            text += word + '\n';
            if (is_script(word))
                text += read_whole_file(word, max_script, FileCheck::no_wait);
        } catch (const InputError&) {
            // Its interpreter will say so, if it matters.
        }
    return text;
}

} // namespace sacache
