#include "launchers.hpp"

#include <algorithm>
#include <filesystem>
#include <fmt/format.h>
#include <set>
#include <sstream>
#include <strings.h>
#include <unistd.h>

namespace sacache {
namespace {

using LaunchWords = std::vector<std::string>;

LaunchWords split_list(const std::string& list, char separator)
{
    LaunchWords items;
    std::istringstream stream(list);
    for (std::string item; std::getline(stream, item, separator);)
        items.push_back(item);
    return items;
}

// As execvp finds it. Empty if there is none.
std::filesystem::path find_executable(const std::string& name)
{
    const char* search = std::getenv("PATH");
    const bool has_path = name.find('/') != std::string::npos;
    for (const std::string& directory :
         has_path ? LaunchWords{""} : split_list(search ? search : "/usr/bin:/bin", ':')) {
        std::error_code error;
        const auto path = std::filesystem::path(directory) / name;
        if (std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0)
            return std::filesystem::canonical(path, error);
    }
    return {};
}

// The launchers take their long options with one dash or two.
bool is_option(const std::string& word, std::initializer_list<std::string_view> names)
{
    const std::size_t dashes = std::min(word.find_first_not_of('-'), word.size());
    return (dashes == 1 || dashes == 2) && std::ranges::count(names, std::string_view(word).substr(dashes));
}

// Where the launcher's options end. We do not know all its options, so the first word that can be run, and
// is no value of an option that we do know, is taken for the program.
std::size_t find_program(const LaunchWords& words, std::size_t first)
{
    std::size_t at = first;
    while (at < words.size() && words[at] != ":" &&
           (words[at].starts_with('-') || find_executable(words[at]).empty())) {
        const bool has_two_values =
            is_option(words[at], {"mca", "gmca"}) || (is_option(words[at], {"genv", "env"}) && at + 1 < words.size() &&
                                                      words[at + 1].find('=') == std::string::npos);
        const bool has_one_value = is_option(words[at], {"J", "job-name", "p", "partition", "launcher", "bootstrap"});
        at += has_two_values ? 3 : has_one_value ? 2 : 1;
    }
    return std::min(at, words.size());
}

// One launch may have several programs, with a colon between them. Each part starts with options.
std::vector<std::size_t> starts_of_parts(const LaunchWords& words)
{
    std::vector<std::size_t> starts;
    for (std::size_t at = 1; at < words.size(); ++at)
        if (at == 1 || words[at - 1] == ":")
            starts.push_back(at);
    return starts;
}

// Of NAME or NAME=VALUE: adds ours to the value, and returns the name.
std::string merge_into(std::string& item, const Launch& launch)
{
    std::string name = item.substr(0, item.find('='));
    if (name != item)
        item = name + '=' + launch.merge(name, item.substr(name.size() + 1));
    return name;
}

std::string with_our_names(const std::string& list, char separator, const Launch& launch, bool add_missing = true)
{
    LaunchWords items = split_list(list, separator);
    std::set<std::string> named;
    for (std::string& item : items)
        named.insert(merge_into(item, launch));
    for (const auto& variable : launch.variables)
        if (add_missing && !named.contains(variable.first))
            items.push_back(variable.first);
    return fmt::format("{}", fmt::join(items, std::string(1, separator)));
}

void insert_words(LaunchWords& words, std::size_t at, const LaunchWords& more)
{
    words.insert(words.begin() + static_cast<std::ptrdiff_t>(at), more.begin(), more.end());
}

// Open MPI refuses -x beside this list. False if the user has none.
bool extend_openmpi_list(Launch& launch)
{
    constexpr const char* variable = "OMPI_MCA_mca_base_env_list";
    LaunchWords& words = launch.words;
    for (std::size_t at = 1, end = find_program(words, 1); at + 2 < end; ++at)
        if (is_option(words[at], {"mca", "gmca"}) && words[at + 1] == "mca_base_env_list") {
            words[at + 2] = with_our_names(words[at + 2], ';', launch);
            return true;
        }
    const char* list = std::getenv(variable);
    if (list)
        setenv(variable, with_our_names(list, ';', launch).c_str(), 1);
    return list;
}

// -x holds only for the program that follows it.
void pass_to_openmpi(Launch& launch)
{
    if (extend_openmpi_list(launch))
        return;
    LaunchWords& words = launch.words;
    // From the last, so that inserting moves no start that is still to come.
    std::vector<std::size_t> starts = starts_of_parts(words);
    std::ranges::reverse(starts);
    for (const std::size_t first : starts) {
        std::set<std::string> named;
        for (std::size_t at = first, end = find_program(words, first); at + 1 < end; ++at)
            if (is_option(words[at], {"x"}))
                named.insert(merge_into(words[++at], launch));
        for (const auto& variable : launch.variables)
            if (!named.contains(variable.first))
                insert_words(words, first, {"-x", variable.first});
    }
}

void pass_to_hydra(Launch& launch)
{
    LaunchWords& words = launch.words;
    std::set<std::string> named;
    for (const std::size_t first : starts_of_parts(words)) {
        for (std::size_t at = first, end = find_program(words, first); at + 1 < end; ++at) {
            if (!is_option(words[at], {"genv", "env"}))
                continue;
            const bool is_global = is_option(words[at++], {"genv"});
            const std::string name = merge_into(words[at], launch);
            if (name == words[at] && ++at < end)
                words[at] = launch.merge(name, words[at]);
            if (is_global)
                named.insert(name);
        }
    }
    for (const auto& [name, value] : launch.variables)
        if (!named.contains(name))
            insert_words(words, 1, {"-genv", name, value});
}

std::string extend_slurm_list(const std::string& list, const Launch& launch)
{
    const auto is = [](const std::string& item, const char* word) { return strcasecmp(item.c_str(), word) == 0; };
    // NONE cannot be combined with names, but a list of names alone passes nothing else either.
    if (is(list, "NONE") || is(list, "NIL"))
        return with_our_names("", ',', launch);
    const bool has_all =
        std::ranges::any_of(split_list(list, ','), [&](const std::string& item) { return is(item, "ALL"); });
    return with_our_names(list, ',', launch, !has_all);
}

// srun passes everything on, unless it or the job was told otherwise.
void pass_to_srun(Launch& launch)
{
    constexpr std::string_view joined = "--export=";
    for (const char* variable : {"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"})
        if (const char* list = std::getenv(variable); list && *list)
            setenv(variable, extend_slurm_list(list, launch).c_str(), 1);
    LaunchWords& words = launch.words;
    for (const std::size_t first : starts_of_parts(words)) {
        for (std::size_t at = first, end = find_program(words, first); at < end; ++at)
            if (words[at].starts_with(joined))
                words[at] = std::string(joined) + extend_slurm_list(words[at].substr(joined.size()), launch);
            else if (words[at] == "--export" && ++at < end)
                words[at] = extend_slurm_list(words[at], launch);
    }
}

} // namespace

Launcher recognise_launcher(const std::string& program)
{
    const auto real = find_executable(program);
    const std::string name = real.filename();
    if (name == "srun" || std::filesystem::path(program).filename() == "srun")
        return Launcher::srun;
    if (name == "orterun" || name == "prterun" || name.ends_with(".openmpi"))
        return Launcher::openmpi;
    if (name == "mpiexec.hydra" || name == "mpirun.mpich" || name == "mpiexec.mpich")
        return Launcher::hydra;
    if (name != "mpirun" && name != "mpiexec")
        return Launcher::none;

    // A program or a script of its own, which only the files beside it identify.
    const auto has_beside = [&](const char* other) { return access((real.parent_path() / other).c_str(), X_OK) == 0; };
    const bool openmpi = has_beside("ompi_info");
    return openmpi == has_beside("mpiexec.hydra") ? Launcher::none : openmpi ? Launcher::openmpi : Launcher::hydra;
}

void pass_variables_on(Launcher launcher, Launch& launch)
{
    if (launcher == Launcher::openmpi)
        pass_to_openmpi(launch);
    else if (launcher == Launcher::hydra)
        pass_to_hydra(launch);
    else if (launcher == Launcher::srun)
        pass_to_srun(launch);
}

} // namespace sacache
