// Real installations, on ibsim.
#include "support/ibsim/fabric.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {
namespace {

Arguments operator+(Arguments first, const Arguments& second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

std::string succeed(const Command& command, Duration limit = wait_limit)
{
    const Outcome outcome = run(command, limit);
    REQUIRE_MESSAGE(outcome.status == 0, (command.arguments[0] + ": " + outcome.out + outcome.err));
    return outcome.out;
}

Arguments saquery_to(Fabric& fabric, int host)
{
    return {"saquery", "-t", "30000", "--src-to-dst",
            std::to_string(fabric.lid(0)) + ":" + std::to_string(fabric.lid(host))};
}

// From the installation under `prefix` alone.
void check_installation(const std::string& prefix, const std::string& libdir)
{
    CAPTURE(prefix);
    Fabric fabric;
    Host& host = fabric.host();
    const char* build = R"(flags=$(pkg-config --define-variable=prefix="$1" --cflags --libs sacache) &&
        cc -std=c99 -pedantic -Wall -Werror "$1/share/doc/sacache/examples/resolve.c" -o resolve $flags)";
    succeed({{"sh", "-c", build, "sh", prefix}, {{"PKG_CONFIG_PATH", libdir + "/pkgconfig"}}, host.directory()});

    fabric.traffic().reset();
    const std::string gid = gid_text(Fabric::gid(5));
    const std::string path = gid + ": dlid " + std::to_string(fabric.lid(5)) + ", sl 0, ";
    const Command resolve = host.plain({"./resolve", gid}).with("LD_LIBRARY_PATH", libdir);
    CHECK(succeed(resolve) == path + "fetched\n");
    CHECK(succeed(resolve) == path + "hit\n");
    CHECK(std::filesystem::equivalent("/proc/" + std::to_string(host.agent_pid()) + "/exe", prefix + "/bin/sacache"));

    const Arguments under_run{prefix + "/bin/sacache", "run", "--"};
    CHECK(contains(succeed(host.cached(saquery_to(fabric, 6), libdir + "/libsacache-preload.so")), "dlid"));
    CHECK(contains(succeed(host.plain(under_run + saquery_to(fabric, 6))), gid_text(Fabric::gid(6))));
    CHECK(succeed(host.plain(under_run + Arguments{build_path("tests/integration/api/asker-by-handle")})) ==
          "2 answers\n");
    CHECK(contains(run(host.plain(under_run + Arguments{"saquery", "-p"}).with("SACACHE_PLUGINS", "table_guard")).err,
                   "0x0600"));
    CHECK(fabric.traffic().path_queries() == 3);
}

} // namespace

TEST_CASE("a clone's installation and the .deb serve a C99 program and saquery, with the sources and the build gone")
{
    skip_without({"git", "dpkg-deb", "dpkg-shlibdeps", "ibsim"});
    if (!std::filesystem::exists(source_path(".git")))
        return skip("it needs a git checkout");
    constexpr Duration build_limit = 15min;
    const TempDir work;
    const std::string tree = work / "clone/build";
    succeed({{"git", "clone", "--quiet", "file://" + std::filesystem::canonical(source_path(".")).string(),
              work / "clone"}});

    // One build serves both. Another prefix compiles only the library again.
    const std::string printed =
        succeed({{work / "clone/scripts/deb", work.path(), "-Doptimization=0"}, {{"BUILD_DIR", tree}}}, build_limit);
    const std::string package =
        printed.substr(printed.rfind(work.path()), printed.size() - 1 - printed.rfind(work.path()));
    succeed({{"dpkg-deb", "--extract", package, work / "deb"}});
    succeed({{"meson", "configure", tree, "--prefix", work / "prefix"}});
    succeed({{"meson", "install", "-C", tree}}, build_limit);
    std::filesystem::remove_all(work / "clone");

    std::string libdir = "/lib/" + succeed({{"dpkg-architecture", "-qDEB_HOST_MULTIARCH"}});
    libdir.pop_back();
    for (const std::string& prefix : {work / "prefix", work / "deb/usr"})
        check_installation(prefix, prefix + libdir);
}

} // namespace sacache::test
