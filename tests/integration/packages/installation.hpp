// What ./prepare has built, and the job that every installation must do.
#pragma once

#include "support/ibsim/fabric.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {

inline constexpr Duration build_limit = 15min;

inline std::string succeed(const Command& command, Duration limit = wait_limit)
{
    const Outcome outcome = run(command, limit);
    REQUIRE_MESSAGE(outcome.status == 0, (command.arguments[0] + ": " + outcome.out + outcome.err));
    return outcome.out;
}

// The script gets the arguments from $1.
inline Command shell(const std::string& script, const Arguments& arguments = {})
{
    Command command{{"bash", "-eo", "pipefail", "-c", script, "bash"}};
    command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
    return command;
}

// The folder with the result of that way of building. Fails the case if the build failed, and skips it if none was
// tried.
inline std::string built(const std::string& way)
{
    const std::string commit = read_file(source_path("build-packages/commit"));
    if (commit.empty() || commit != run({{"git", "-C", source_path("."), "rev-parse", "HEAD"}}).out)
        skip_and_exit("the packages of this commit are not built; scripts/test builds them");
    const std::string folder = source_path("build-packages/" + way);
    REQUIRE_MESSAGE(!std::filesystem::exists(folder + ".failed"), read_file(folder + ".failed"));
    if (!std::filesystem::exists(folder))
        skip_and_exit("this machine lacks what builds " + way);
    return std::filesystem::canonical(folder);
}

inline Arguments saquery_to(Fabric& fabric, int host, Arguments before = {})
{
    before.insert(before.end(), {"saquery", "-t", "30000", "--src-to-dst",
                                 std::to_string(fabric.lid(0)) + ":" + std::to_string(fabric.lid(host))});
    return before;
}

// `resolve` is the example of that name, built against the installation under `prefix`.
inline void check_resolves(Fabric& fabric, Command resolve, const std::string& prefix)
{
    const std::string gid = gid_text(Fabric::gid(5));
    const std::string path = gid + ": dlid " + std::to_string(fabric.lid(5)) + ", sl 0, ";
    resolve.arguments.push_back(gid);
    CHECK(succeed(resolve) == path + "fetched\n");
    CHECK(succeed(resolve) == path + "hit\n");
    CHECK(std::filesystem::equivalent("/proc/" + std::to_string(fabric.host().agent_pid()) + "/exe",
                                      prefix + "/bin/sacache"));
}

// The C API, the preload, the shim and a plug-in, from the installation under `prefix` alone.
inline void check_main_job(const std::string& prefix, const std::string& libdir)
{
    CAPTURE(prefix);
    const std::string program = prefix + "/bin/sacache";
    CHECK(succeed({{program, "--version"}}) == "sacache " SACACHE_VERSION "\n");

    Fabric fabric;
    Host& host = fabric.host();
    succeed(shell(R"(flags=$(pkg-config --define-variable=prefix="$1" --cflags --libs sacache)
                     cc -std=c99 -pedantic -Wall -Werror "$1/share/doc/sacache/examples/resolve.c" -o "$2" $flags)",
                  {prefix, host.directory() + "/resolve"})
                .with("PKG_CONFIG_PATH", libdir + "/pkgconfig"));
    fabric.traffic().reset();
    check_resolves(fabric, host.plain({"./resolve"}).with("LD_LIBRARY_PATH", libdir), prefix);

    CHECK(contains(succeed(host.cached(saquery_to(fabric, 6), libdir + "/libsacache-preload.so")), "dlid"));
    CHECK(contains(succeed(host.plain(saquery_to(fabric, 6, {program, "run", "--"}))), gid_text(Fabric::gid(6))));
    CHECK(succeed(host.plain({program, "run", "--", build_path("tests/integration/api/asker-by-handle")})) ==
          "2 answers\n");
    CHECK(contains(run(host.plain({program, "run", "--", "saquery", "-p"}).with("SACACHE_PLUGINS", "table_guard")).err,
                   "0x0600"));
    CHECK(fabric.traffic().path_queries() == 3);
}

} // namespace sacache::test
