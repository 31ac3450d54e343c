#include "commands.hpp"

#include <algorithm>

namespace sacache {
namespace {

struct Subcommand {
    const char* name;
    const char* summary;
    int (*run)(CommandLine&);
};

constexpr Subcommand subcommands[] = {
    {"run", "Run a program with its SA queries served from the cache", run_command},
    {"agent", "Run the agent in the foreground", agent_command},
    {"stop", "Stop the agent", stop_command},
    {"status", "Show the agent, and the hits, misses and entries of each port", status_command},
    {"health", "Say in one line whether this host is sound, with a Nagios status", health_command},
    {"paths", "List the cached paths", paths_command},
    {"groups", "List the multicast groups and the processes that hold them", groups_command},
    {"top", "Watch the hit rate, the SA's load and the busiest processes", top_command},
    {"report", "Show what each program asked, what reached the SA and why, and the saving", report_command},
    {"trace", "Print each request as it happens", trace_command},
    {"explain", "Say why a query is a hit, a miss or passed through", explain_command},
    {"verify", "Compare the cache with the SA", verify_command},
    {"listeners", "List the processes that share a Service ID through the CM plug-in", listeners_command},
    {"metrics", "Print the counters for Prometheus", metrics_command},
    {"warm", "Fetch paths before a job asks for them", warm_command},
    {"flush", "Empty the cache, or drop the paths to some destinations", flush_command},
    {"reload", "Have the agent read its config file again", reload_command},
    {"publish", "Fetch the paths of all hosts, and write them as signed files for them to download", publish_command},
};

void print_overview(std::FILE* stream)
{
    fmt::print(stream, "A host-wide cache for the InfiniBand Subnet Administrator (SA).\n"
                       "Usage: sacache COMMAND [OPTIONS]\n\nCommands:\n");
    for (const Subcommand& subcommand : subcommands)
        fmt::print(stream, "  {:<11}{}\n", subcommand.name, subcommand.summary);
    fmt::print(stream, "\nOptions:\n"
                       "  -h,--help  Print this help; after a command, that command's\n"
                       "  --version  Print the version\n"
                       "  --json     Print JSON\n"
                       "\nEnvironment:\n"
                       "  SACACHE_MODE    cached (the default), refresh, off or observe\n"
                       "  SACACHE_DIR     The run directory, which holds the cache and the agent's socket\n"
                       "  SACACHE_CONFIG  The agent's config file, instead of /etc/sacache/sacache.toml\n"
                       "  SACACHE_LOG     1 to log to standard error, or the path of a log file\n");
}

const Subcommand& find_subcommand(const std::string& typed)
{
    std::vector<std::string> names;
    for (const Subcommand& subcommand : subcommands) {
        if (typed == subcommand.name)
            return subcommand;
        names.emplace_back(subcommand.name);
    }
    const bool is_option = typed.starts_with('-');
    names.insert(names.end(), {is_option ? "--help" : "help", is_option ? "--version" : "version", "--json"});
    throw UsageError(
        fmt::format("unknown {} {}{}", is_option ? "option" : "command", quotation(typed), suggestion(typed, names)));
}

// Sets `help` to the command that explains a UsageError.
int dispatch(std::vector<std::string> arguments, std::string& help)
{
    // Both may come before the subcommand's name as well as after it.
    if (!arguments.empty() && arguments[0] == "help")
        arguments[0] = "--help";
    if (arguments.size() > 1 && (arguments[0] == "--json" || arguments[0] == "--help" || arguments[0] == "-h"))
        std::swap(arguments[0], arguments[1]);

    if (arguments.empty() || arguments[0] == "--json") {
        print_overview(stderr);
        return 2;
    }
    if (arguments[0] == "--help" || arguments[0] == "-h") {
        print_overview(stdout);
        return 0;
    }
    if (arguments[0] == "--version" || arguments[0] == "version") {
        if (std::ranges::count(arguments, "--json"))
            print_json({{"version", SACACHE_VERSION}});
        else
            fmt::print("sacache {}\n", SACACHE_VERSION);
        return 0;
    }
    const Subcommand& subcommand = find_subcommand(arguments[0]);
    help = fmt::format("sacache {} --help", subcommand.name);
    CommandLine line(subcommand.name, subcommand.summary, {arguments.begin() + 1, arguments.end()});
    return subcommand.run(line);
}

int exit_status_of(const std::vector<std::string>& arguments)
{
    std::string help = "sacache --help";
    try {
        const int status = dispatch(arguments, help);
        if (std::fflush(stdout) != 0)
            throw std::system_error(errno, std::generic_category(), "cannot write the output");
        return status;
    } catch (const HelpShown&) {
        return 0;
    } catch (const UsageError& error) {
        print_notice(fmt::format("{} (see `{}`)", error.what(), help));
        return 2;
    } catch (const std::exception& error) {
        print_notice(error.what());
        return 1;
    }
}

} // namespace
} // namespace sacache

int main(int count, char** words)
{
    return sacache::exit_status_of({words + std::min(count, 1), words + count});
}
