#include "agent/config/config.hpp"
#include "client/preloading.hpp"
#include "client/rank_setup.hpp"
#include "commands.hpp"
#include "launchers.hpp"

#include <filesystem>
#include <unistd.h>

namespace sacache {
namespace {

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

// Returns the names of those that have a value.
std::vector<std::string> set_own_variables()
{
    if (const std::string plugins = plugins_with_configured(); !plugins.empty())
        setenv("SACACHE_PLUGINS", plugins.c_str(), 1);
    // The ranks may work in another directory.
    for (const char* name : {"SACACHE_DIR", "SACACHE_CONFIG"}) {
        std::error_code error;
        if (const auto path = std::filesystem::absolute(value_of_variable(name), error); !error && !path.empty())
            setenv(name, path.c_str(), 1);
    }
    std::vector<std::string> names{"SACACHE_CONFIG", "SACACHE_DIR", "SACACHE_LOG", "SACACHE_MODE", "SACACHE_PLUGINS"};
    std::erase_if(names, [](const std::string& name) { return value_of_variable(name.c_str()).empty(); });
    return names;
}

void set_unless_empty(const char* name, const Malloced<char>& value)
{
    if (value && value[0])
        setenv(name, value.get(), 1);
}

void preload_into_program(const Preloading& preloading)
{
    set_unless_empty("LD_PRELOAD", preloading.preload(std::getenv("LD_PRELOAD")));
    set_unless_empty("LD_LIBRARY_PATH", preloading.library_path(std::getenv("LD_LIBRARY_PATH")));
}

// Ranks that inherit the launcher's environment still get the cache. But a variable that we bring in must not take the
// place of one that is meant for them: srun prefers it to the value in --export, and Hydra to a login shell's.
void preload_into_launcher(const Preloading& preloading, const std::vector<std::string>& words, Launcher launcher,
                           const std::string& doubt)
{
    print_notice(fmt::format("ranks may run without the cache: {} (put `sacache run --` after the launcher's options, "
                             "right before the program)",
                             doubt));
    const std::string text = text_with_scripts(words) + text_with_scripts({find_executable(words[0])});
    if (std::getenv("LD_PRELOAD") || (launcher != Launcher::hydra && text.find("LD_PRELOAD") == std::string::npos))
        set_unless_empty("LD_PRELOAD", preloading.preload(std::getenv("LD_PRELOAD")));
    if (std::getenv("LD_LIBRARY_PATH"))
        set_unless_empty("LD_LIBRARY_PATH", preloading.library_path(std::getenv("LD_LIBRARY_PATH")));
}

// Changes our environment, and the words. Whatever goes wrong, they can still be run.
void prepare(std::vector<std::string>& words, std::optional<Launcher> named)
{
    Preloading preloading;
    if (const int cause = preloading.find())
        return print_notice(cause == ENOENT
                                ? "running without the cache: cannot find libsacache-preload.so (install sacache again)"
                                : fmt::format("running without the cache: cannot preload {}, since the loader takes no "
                                              "path with a colon or a semicolon (install sacache elsewhere)",
                                              preloading.library()));

    Launch launch{words, std::filesystem::path(preloading.library()).parent_path().string() + rank_setup_module,
                  set_own_variables()};
    const Launcher launcher = named ? *named : recognise_launcher(words[0]);
    if (launcher == Launcher::none) {
        const std::string other = named ? "" : find_other_launcher(words);
        return other.empty() ? preload_into_program(preloading)
                             : preload_into_launcher(preloading, words, recognise_launcher(other),
                                                     other + " may not pass sacache's variables on");
    }
    if (const auto doubt = pass_variables_on(launcher, launch))
        preload_into_launcher(preloading, words, launcher, *doubt);
    words = launch.words;
}

} // namespace

int run_command(CommandLine& line)
{
    std::optional<std::size_t> mode;
    std::optional<std::size_t> launcher;
    std::vector<std::string> words;
    line.choice("--mode", {mode_names.begin(), mode_names.end()}, mode, "How to use the cache");
    line.choice("--launcher", {launcher_names.begin(), launcher_names.end()}, launcher,
                "What kind of launcher the program is, if it is not recognised");
    line.program(words, "The program and its arguments");
    line.footer("Open MPI's mpirun, MPICH's Hydra and srun are told to pass the settings on to their ranks. With\n"
                "any other launcher, and in a batch script, put `sacache run --` right before the program.\n\n"
                "Examples:\n  sacache run -- saquery --src-to-dst 1:2\n  sacache run -- mpirun -n 64 ./solver");
    line.parse();
    if (words.empty())
        throw UsageError("name the program to run, as in `sacache run -- saquery -p`");

    if (mode)
        setenv("SACACHE_MODE", mode_names[*mode], 1);
    prepare(words, launcher ? std::optional(static_cast<Launcher>(*launcher)) : std::nullopt);

    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    execvp(pointers[0], pointers.data());

    // The statuses that a shell gives.
    const int cause = errno;
    print_notice(fmt::format("cannot run {}: {}", words[0], std::strerror(cause)));
    return cause == ENOENT ? 127 : 126;
}

} // namespace sacache
