// What `sacache run` and sacache_prepare_environment hand to programs and to launchers.
#include "support/files.hpp"
#include "support/ibsim/host.hpp"

#include <doctest/doctest.h>
#include <filesystem>
#include <sacache/sacache.h>

namespace sacache::test {
namespace {

std::string preload_directory()
{
    return std::filesystem::canonical(staged_libdir());
}

// Our long paths become one letter each.
std::string shortened(std::string text)
{
    for (const auto& [path, letter] : {std::pair{"/libsacache-preload.so", "P"}, {"/sacache/stand-in", "S"}})
        for (const std::string whole = preload_directory() + path; contains(text, whole);)
            text.replace(text.find(whole), whole.size(), letter);
    return text;
}

std::string prepared_from(Arguments variables)
{
    std::vector<char*> pointers(variables.size() + 1);
    std::ranges::transform(variables, pointers.begin(), [](std::string& variable) { return variable.data(); });
    char** prepared = nullptr;
    REQUIRE(sacache_prepare_environment(pointers.data(), &prepared) == 0);
    std::string text;
    for (char** variable = prepared; *variable; ++variable)
        text += std::string(*variable) + "|";
    std::free(prepared);
    return shortened(text);
}

// A launcher that only prints what it was given, behind a link as Debian's alternatives are.
class EchoingLauncher {
public:
    EchoingLauncher(const std::string& name, const std::string& link)
    {
        write_file(directory_ / name, "#!/bin/sh\necho \"$*${SHOW:+ with }$(eval echo \"\\${${SHOW:-SHOW}}\")\"\n");
        std::filesystem::permissions(directory_ / name, std::filesystem::perms::owner_all);
        std::filesystem::create_symlink(name, directory_ / link);
        command_ = {
            {sacache_program(), "run", "--", directory_ / link},
            {{"LD_LIBRARY_PATH", ""}, {"SACACHE_CONFIG", "/dev/null"}, {"ASAN_OPTIONS", "verify_asan_link_order=0"}},
            directory_.path()};
    }

    // With a variable, also prints what became of it.
    std::string operator()(const Arguments& arguments, const std::string& variable = "",
                           const std::string& value = "") const
    {
        Command command = variable.empty() ? command_ : command_.with("SHOW", variable).with(variable, value);
        command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
        const std::string printed = shortened(run(command).out);
        return printed.substr(0, printed.find('\n'));
    }
    std::string directory() const { return std::filesystem::canonical(directory_.path()); }

private:
    TempDir directory_;
    Command command_;
};

} // namespace

TEST_CASE("a prepared environment has our preload first, except for a sanitizer's runtime, and keeps the rest")
{
    CHECK(prepared_from({}) == "LD_PRELOAD=P|LD_LIBRARY_PATH=S|");
    CHECK(prepared_from({"LD_PRELOAD=", "A=b c", "LD_LIBRARY_PATH=", "LD_PRELOADED=1"}) ==
          "A=b c|LD_PRELOADED=1|LD_PRELOAD=P|LD_LIBRARY_PATH=S|");
    CHECK(prepared_from({"LD_PRELOAD= /x/libasan.so.8 /y/libumad2sim.so::libm.so.6", "LD_LIBRARY_PATH=/a::/b"}) ==
          "LD_PRELOAD=/x/libasan.so.8:P:/y/libumad2sim.so:libm.so.6|LD_LIBRARY_PATH=S:/a::/b|");
    CHECK(prepared_from({"LD_PRELOAD=libumad2sim.so:/old/libsacache-preload.so",
                         "LD_LIBRARY_PATH=" + preload_directory() + "/sacache/stand-in:/a"}) ==
          "LD_PRELOAD=P:libumad2sim.so|LD_LIBRARY_PATH=S:/a|");
}

TEST_CASE("run leaves an ordinary program's arguments alone, and gives it absolute paths and the config's plug-ins")
{
    const EchoingLauncher program("solver", "link");
    CHECK(program({"-x", "LD_PRELOAD=a", "--export=NONE"}) == "-x LD_PRELOAD=a --export=NONE");
    CHECK(program({"a"}, "LD_PRELOAD", "libm.so.6") == "a with P:libm.so.6");
    CHECK(program({"a"}, "SACACHE_DIR", "run") == "a with " + program.directory() + "/run");

    const TempDir directory;
    const auto plugins_under = [&](const char* config) {
        write_file(directory / "config", config);
        return run({{sacache_program(), "run", "printenv", "SACACHE_PLUGINS"},
                    {{"SACACHE_CONFIG", directory / "config"}, {"SACACHE_PLUGINS", "own"}}})
            .out;
    };
    CHECK(plugins_under("plugins = ['a', '/b.so']") == "a:/b.so:own\n");
    CHECK(plugins_under("broken") == "own\n");
}

TEST_CASE("run knows a launcher by the file that its name leads to, and leaves its loader's variables alone")
{
    const std::string audit = "LD_AUDIT=" + preload_directory() + "/sacache/audit/rank-setup.so";
    const EchoingLauncher srun("srun-23", "srun");
    CHECK(srun({"true"}, "LD_PRELOAD", "libm.so.6") == "--export=" + audit + ",SACACHE_CONFIG,ALL true with libm.so.6");
    const std::string ours = "-x SACACHE_CONFIG -x " + audit;
    CHECK(EchoingLauncher("mpirun.openmpi", "mpirun")({"a", ":", "b"}) == ours + " a : " + ours + " b");
    CHECK(EchoingLauncher("prterun", "link")({"a"}) == ours + " a");
    CHECK(EchoingLauncher("mpirun", "link")({"a"}) == "a");
}

TEST_CASE("run starts the program even if the preload is missing")
{
    const TempDir directory;
    std::filesystem::copy(sacache_program(), directory / "sacache");
    const Outcome outcome = run({{directory / "sacache", "run", "--", "sh", "-c", "exit 7"}});
    CHECK(outcome.status == 7);
    CHECK(contains(outcome.err, "running without the cache: cannot find libsacache-preload.so"));
}

} // namespace sacache::test
