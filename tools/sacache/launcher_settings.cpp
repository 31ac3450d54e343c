// How each launcher is told to pass variables on. Nothing here needs to know where the launcher's options end: ours go
// first or into the environment, and a word of the user's is extended only if it is certainly the launcher's.
#include "base/text/text_file.hpp"
#include "client/rank_setup.hpp"
#include "launchers.hpp"

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <pwd.h>
#include <unistd.h>

namespace sacache {
namespace {

using LaunchWords = std::vector<std::string>;
using Doubt = std::optional<std::string>;

std::string audit_setting(const Launch& launch)
{
    return "LD_AUDIT=" + launch.rank_setup;
}

std::string our_list(const Launch& launch, const std::string& delimiter)
{
    std::string list = audit_setting(launch);
    for (const std::string& name : launch.variables)
        list += delimiter + name;
    return list;
}

void insert_words(LaunchWords& words, std::size_t at, const LaunchWords& more)
{
    words.insert(words.begin() + static_cast<std::ptrdiff_t>(at), more.begin(), more.end());
}

// The words from `first` up to the result are certainly options and their values. The value of an option that
// `values_of` does not know might be the program, so it ends them.
std::size_t end_of_certain_options(const LaunchWords& words, std::size_t first,
                                   std::size_t (*values_of)(const std::string& option))
{
    std::size_t at = first;
    while (at < words.size() && words[at].starts_with('-') && words[at] != "--")
        at += 1 + values_of(words[at]);
    return std::min(at, words.size());
}

bool is_listed(std::string_view names, const std::string& name)
{
    return std::ranges::count(split(names, " "), name) != 0;
}

// A later -genv or -env of the user's changes only the variable that it names. -genvnone and -genvlist leave ours.
void pass_to_hydra(Launch& launch)
{
    for (const std::string& name : launch.variables)
        insert_words(launch.words, 1, {"-genv", name, std::getenv(name.c_str())});
    insert_words(launch.words, 1, {"-genv", "LD_AUDIT", launch.rank_setup});
}

// In some versions -x holds only for the program that follows it. Each lone colon starts another.
void pass_to_prrte(Launch& launch)
{
    LaunchWords options{"-x", audit_setting(launch)};
    for (const std::string& name : launch.variables)
        insert_words(options, 0, {"-x", name});
    for (std::size_t at = launch.words.size() - 1; at-- > 0;)
        if (at == 0 || launch.words[at] == ":")
            insert_words(launch.words, at + 1, options);
}

std::size_t values_of_srun_option(const std::string& option)
{
    return is_listed("-A -B -C -D -G -J -L -M -N -S -T -W -c -d -e -i -m -n -o -p -q -r -t -w -x --account --chdir "
                     "--constraint --cpu-bind --cpus-per-task --distribution --error --exclude --export --gpus "
                     "--gpus-per-node --gres --job-name --jobid --mem --mem-per-cpu --mpi --nodelist --nodes --ntasks "
                     "--ntasks-per-node --output --partition --qos --reservation --time",
                     option);
}

// Slurm's user_defaults filter reads it. The command line wins over it.
bool has_export_in_slurm_defaults()
try {
    const passwd* user = getpwuid(getuid());
    return user && read_whole_file(std::string(user->pw_dir) + "/.slurm/defaults", 1 << 20, FileCheck::no_wait)
                           .find("export") != std::string::npos;
} catch (const InputError&) {
    return false;
}

// The last --export counts, or else the environment's. Ours go first in the list, since NONE ends it.
Doubt pass_to_srun(Launch& launch)
{
    if (launch.rank_setup.find_first_of(",'\"") != std::string::npos)
        return "srun takes no comma or quote in the path of sacache";
    if (has_export_in_slurm_defaults())
        return "~/.slurm/defaults may say which variables srun passes on";
    const std::string ours = our_list(launch, ",") + ',';
    const char* inherited = std::getenv(std::getenv("SRUN_EXPORT_ENV") ? "SRUN_EXPORT_ENV" : "SLURM_EXPORT_ENV");
    LaunchWords& words = launch.words;
    Doubt doubt;
    for (std::size_t at = 1, end = end_of_certain_options(words, 1, values_of_srun_option); at < words.size(); ++at) {
        const std::size_t equals = words[at].find('=');
        if (!is_listed("--exp --expo --expor --export", words[at].substr(0, equals)))
            continue;
        if (at + (equals == std::string::npos) >= end)
            doubt = "an --export that is not among srun's first options may leave sacache's variables out";
        else if (equals == std::string::npos)
            words[++at].insert(0, ours);
        else
            words[at].insert(equals + 1, ours);
    }
    insert_words(words, 1, {"--export=" + ours + (inherited ? inherited : "ALL")});
    return doubt;
}

std::size_t values_of_openmpi_option(const std::string& option)
{
    const std::string name = option.substr(option.starts_with("--") ? 2 : 1);
    return is_listed("mca gmca", name) ? 2
                                       : is_listed("H N bind-to c host hostfile machinefile map-by n np npernode path "
                                                   "prefix rank-by rankfile tune wdir x",
                                                   name);
}

std::string shell_quoted(const std::string& word)
{
    std::string quoted = "'";
    for (const char next : word)
        quoted += next == '\'' ? std::string("'\\''") : std::string(1, next);
    return quoted + '\'';
}

// From all the files and variables that Open MPI reads, by names such as "mca_base_env_list:value". Empty on failure.
std::map<std::string, std::string> ask_openmpi(const std::string& mpirun, const std::string& tune_files)
{
    auto program = find_executable(find_executable(mpirun).parent_path() / "ompi_info");
    program = program.empty() ? find_executable("ompi_info") : program;
    const std::string command =
        (tune_files.empty() ? "" : "OMPI_MCA_mca_base_envar_file_prefix=" + shell_quoted(tune_files)) +
        " timeout -s KILL 20 " + shell_quoted(program) +
        " --param mca base --level 9 --internal --parsable </dev/null 2>/dev/null";
    std::string text;
    // NOLINTNEXTLINE(bugprone-command-processor): each word is quoted.
    if (const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output{popen(command.c_str(), "re"), pclose})
        for (int next = 0; (next = std::fgetc(output.get())) != EOF;)
            text += static_cast<char>(next);

    constexpr std::string_view prefix = "mca:mca:base:param:";
    std::map<std::string, std::string> settings;
    for (const std::string& line : split(text, "\n")) {
        const std::size_t colon = line.find(':', line.find(':', prefix.size()) + 1);
        if (!line.starts_with(prefix) || colon == std::string::npos)
            continue;
        // A value with a colon is printed in quotes.
        const std::string value = line.substr(colon + 1);
        const bool is_quoted = value.starts_with('"') && value.find(':') != std::string::npos;
        settings[line.substr(prefix.size(), colon - prefix.size())] =
            is_quoted ? value.substr(1, value.size() - 2) : value;
    }
    return settings;
}

// What Open MPI's command line says about its lists of variables.
struct OpenMpiOptions {
    std::string* env_list = nullptr;
    std::string tune_files;
    // A word that may change the lists in a way that we do not follow.
    std::string other;
};

OpenMpiOptions find_openmpi_options(LaunchWords& words)
{
    OpenMpiOptions options;
    const std::size_t end = end_of_certain_options(words, 1, values_of_openmpi_option);
    for (std::size_t at = 1; at < words.size(); ++at) {
        const std::string& word = words[at];
        const bool is_tune = is_listed("-tune --tune", word);
        if (word == "mca_base_env_list" && at + 1 < end && !options.env_list)
            options.env_list = &words[++at];
        else if (is_tune && at + 1 < end && options.tune_files.empty())
            options.tune_files = words[++at];
        else if (is_tune || is_listed("-am --am mca_param_files mca_base_override_param_file", word) ||
                 word.starts_with("mca_base_env") || word.starts_with("mca_base_param"))
            options.other = word;
    }
    return options;
}

// Version 4 aborts if mca_base_env_list meets -x, and ignores the command line's -x for an application file. But it
// keeps the -x lines of tune files in a second list, which holds for all programs and goes with -x.
Doubt pass_to_openmpi(Launch& launch)
{
    const OpenMpiOptions options = find_openmpi_options(launch.words);
    if (!options.other.empty())
        return fmt::format("{} may change which variables Open MPI passes on", quotation(options.other));
    auto settings = ask_openmpi(launch.words[0], options.tune_files);
    if (!settings.contains("mca_base_env_list:source"))
        return "ompi_info does not tell which variables Open MPI passes on";
    if (!settings.contains("mca_base_env_list_internal:source")) {
        pass_to_prrte(launch);
        return {};
    }

    const bool has_env_list = options.env_list || settings["mca_base_env_list:source"] != "default";
    const std::string name = has_env_list ? "mca_base_env_list" : "mca_base_env_list_internal";
    const std::string delimiter = has_env_list ? settings["mca_base_env_list_delimiter:value"] : ";";
    const std::string list = options.env_list ? *options.env_list : settings[name + ":value"];
    if (settings[name + ":source"].find("override") != std::string::npos || list.find("LD_AUDIT") != list.npos ||
        launch.rank_setup.find(delimiter) != std::string::npos)
        return "Open MPI's mca_base_env_list cannot be extended";

    const std::string extended = (list.empty() ? "" : list + delimiter) + our_list(launch, delimiter);
    if (options.env_list)
        *options.env_list = extended;
    else
        setenv(has_env_list ? openmpi_env_list : openmpi_tune_list, extended.c_str(), 1);
    return {};
}

} // namespace

Doubt pass_variables_on(Launcher launcher, Launch& launch)
{
    // glibc skips a longer name in silence.
    constexpr std::size_t max_audit_path = 254;
    const auto names_audit = [](const std::string& word) { return word.find("LD_AUDIT") != std::string::npos; };
    if (std::getenv("LD_AUDIT") || std::ranges::any_of(launch.words, names_audit))
        return "the job has an LD_AUDIT of its own";
    if (launch.rank_setup.size() > max_audit_path)
        return "the path of sacache is too long for LD_AUDIT";
    // With no arguments they print their usage, but Hydra may find a job in its config file.
    if (launch.words.size() == 1 && launcher != Launcher::hydra)
        return {};

    if (launcher == Launcher::openmpi)
        return pass_to_openmpi(launch);
    if (launcher == Launcher::srun)
        return pass_to_srun(launch);
    launcher == Launcher::hydra ? pass_to_hydra(launch) : pass_to_prrte(launch);
    return {};
}

} // namespace sacache
