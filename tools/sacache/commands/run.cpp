#include "agent/config/config.hpp"
#include "commands.hpp"
#include "output.hpp"

#include <filesystem>
#include <fmt/core.h>
#include <unistd.h>

namespace sacache {
namespace {

// Found from this program's own place, so that an installed tree can be moved and a build tree uses its own.
std::filesystem::path find_preload()
{
    const std::filesystem::path here = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    const auto in = [&](const char* directory) {
        return (here / directory / "libsacache-preload.so").lexically_normal();
    };
    for (const char* directory : {"../../preload", SACACHE_BIN_TO_LIB})
        if (std::filesystem::exists(in(directory)))
            return in(directory);
    throw std::runtime_error(fmt::format("cannot find {} (install sacache again)", in(SACACHE_BIN_TO_LIB).string()));
}

void prepend_to_variable(const char* name, const std::string& item)
{
    const char* old = std::getenv(name);
    const std::string rest = old ? old : "";
    if (rest != item && !rest.starts_with(item + ':'))
        setenv(name, (rest.empty() ? item : item + ':' + rest).c_str(), 1);
}

void add_preload(const std::filesystem::path& library)
{
    if (library.string().find(':') != std::string::npos)
        throw std::runtime_error(fmt::format("cannot preload {}: the loader takes no path with a colon "
                                             "(install sacache elsewhere)",
                                             library.string()));
    // The loader splits LD_PRELOAD at spaces too, but not the library path.
    const bool has_space = library.string().find(' ') != std::string::npos;
    if (has_space)
        prepend_to_variable("LD_LIBRARY_PATH", library.parent_path());
    prepend_to_variable("LD_PRELOAD", has_space ? library.filename() : library);
}

} // namespace

int run_command(CommandLine& line)
{
    std::optional<std::size_t> mode;
    std::vector<std::string> words;
    line.choice("--mode", {mode_names.begin(), mode_names.end()}, mode, "How to use the cache");
    line.program(words, "The program and its arguments");
    line.footer("Example:\n  sacache run -- saquery --src-to-dst 1:2");
    line.parse();
    if (words.empty())
        throw UsageError("name the program to run, as in `sacache run -- saquery -p`");

    add_preload(find_preload());
    if (mode)
        setenv("SACACHE_MODE", mode_names[*mode], 1);

    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    execvp(pointers[0], pointers.data());

    // The statuses that a shell gives.
    const int cause = errno;
    print_notice(fmt::format("cannot run {}: {}", words[0], std::strerror(cause)));
    return cause == ENOENT ? 127 : 126;
}

} // namespace sacache
