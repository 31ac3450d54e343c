#include "agent/config/config.hpp"
#include "client/preloading.hpp"
#include "commands.hpp"
#include "launchers.hpp"

#include <filesystem>
#include <unistd.h>

namespace sacache {
namespace {

void find_preload(Preloading& preloading)
{
    const int cause = preloading.find();
    if (cause == ENOENT)
        throw std::runtime_error("cannot find libsacache-preload.so (install sacache again)");
    if (cause != 0)
        throw std::runtime_error(fmt::format("cannot preload {}: the loader takes no path with a colon or a semicolon "
                                             "(install sacache elsewhere)",
                                             preloading.library()));
}

std::string value_with_ours(const Preloading& preloading, const std::string& name, const std::string& value)
{
    if (name != "LD_PRELOAD" && name != "LD_LIBRARY_PATH")
        return value;
    const auto merged =
        name == "LD_PRELOAD" ? preloading.preload(value.c_str()) : preloading.library_path(value.c_str());
    return merged ? merged.get() : throw std::bad_alloc();
}

std::string value_of_variable(const char* name)
{
    const char* value = std::getenv(name);
    return value ? value : "";
}

// A program that opens its port before the host's first agent runs would not get them otherwise.
std::string plugins_with_configured()
{
    std::vector<std::string> plugins;
    try {
        plugins = load_config("").plugins;
    } catch (const InputError&) {
        // The agent says what is wrong with it, and the program must run regardless.
    }
    if (const std::string named = value_of_variable("SACACHE_PLUGINS"); !named.empty())
        plugins.push_back(named);
    return fmt::format("{}", fmt::join(plugins, ":"));
}

std::map<std::string, std::string> variables_for_program(const Preloading& preloading)
{
    std::map<std::string, std::string> variables{{"SACACHE_PLUGINS", plugins_with_configured()}};
    for (const char* name : {"LD_PRELOAD", "LD_LIBRARY_PATH", "SACACHE_MODE", "SACACHE_LOG"})
        variables[name] = value_with_ours(preloading, name, value_of_variable(name));
    // The ranks may work in another directory.
    for (const char* name : {"SACACHE_DIR", "SACACHE_CONFIG"})
        if (const std::string path = value_of_variable(name); !path.empty())
            variables[name] = std::filesystem::absolute(path);
    std::erase_if(variables, [](const auto& variable) { return variable.second.empty(); });
    return variables;
}

} // namespace

int run_command(CommandLine& line)
{
    std::optional<std::size_t> mode;
    std::optional<std::size_t> launcher;
    Launch launch;
    std::vector<std::string>& words = launch.words;
    line.choice("--mode", {mode_names.begin(), mode_names.end()}, mode, "How to use the cache");
    line.choice("--launcher", {launcher_names.begin(), launcher_names.end()}, launcher,
                "What kind of launcher the program is, if it is not recognised");
    line.program(words, "The program and its arguments");
    line.footer("Open MPI's mpirun, MPICH's Hydra and srun are told to pass the settings on to their ranks.\n\n"
                "Examples:\n  sacache run -- saquery --src-to-dst 1:2\n  sacache run -- mpirun -n 64 ./solver");
    line.parse();
    if (words.empty())
        throw UsageError("name the program to run, as in `sacache run -- saquery -p`");

    Preloading preloading;
    find_preload(preloading);
    if (mode)
        setenv("SACACHE_MODE", mode_names[*mode], 1);
    launch.variables = variables_for_program(preloading);
    for (const auto& [name, value] : launch.variables)
        setenv(name.c_str(), value.c_str(), 1);
    launch.merge = [&](const std::string& name, const std::string& value) {
        return value_with_ours(preloading, name, value);
    };
    pass_variables_on(launcher ? static_cast<Launcher>(*launcher) : recognise_launcher(words[0]), launch);

    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    execvp(pointers[0], pointers.data());

    // The statuses that a shell gives.
    const int cause = errno;
    print_notice(fmt::format("cannot run {}: {}", words[0], std::strerror(cause)));
    return cause == ENOENT ? 127 : 126;
}

} // namespace sacache
