// Installations by `meson install`, and builds with other compilers and features.
#include "integration/packages/installation.hpp"

namespace sacache::test {
namespace {

// The clone and its build are gone already.
std::string copy_of_installation(const TempDir& work)
{
    succeed({{"cp", "-a", built("prefix"), work / "moved"}});
    return work / "moved";
}

} // namespace

TEST_CASE("an installation from a git URL does the main job, wherever it is moved")
{
    const TempDir work;
    const std::string prefix = copy_of_installation(work);
    check_main_job(prefix, prefix + "/lib");
}

TEST_CASE("CMake finds a moved installation by version, and its targets link a program that hits")
{
    skip_without({"cmake", "ninja"});
    const TempDir work;
    const std::string prefix = copy_of_installation(work);
    write_file(work / "CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.19)
        project(user C)
        foreach(version 99 0.0.1...0.1 0.0.1...<)" SACACHE_VERSION R"()
          find_package(sacache ${version} QUIET)
          if(sacache_FOUND)
            message(FATAL_ERROR "accepted as ${version}")
          endif()
        endforeach()
        find_package(sacache 0.1 REQUIRED)
        find_package(sacache )" SACACHE_VERSION R"( EXACT REQUIRED)
        add_executable(resolve moved/share/doc/sacache/examples/resolve.c)
        target_link_libraries(resolve sacache::sacache)
        add_executable(listen listen.c)
        target_link_libraries(listen sacache::cm))");
    write_file(work / "listen.c", "#include <sacache/cm.h>\nint main(void) { return !sacache_cm_strerror(0); }\n");
    succeed({{"cmake", "-G", "Ninja", "-S", work.path(), "-B", work / "build", "-DCMAKE_PREFIX_PATH=" + prefix}}, 5min);
    succeed({{"cmake", "--build", work / "build"}}, 5min);
    succeed({{work / "build/listen"}});

    Fabric fabric;
    check_resolves(fabric, fabric.host().plain({work / "build/resolve"}), prefix);
}

TEST_CASE("the environment module gives programs the cache, and unloading it restores the environment")
{
    skip_without({"modulecmd"});
    const std::string prefix = built("prefix");
    Fabric fabric;
    const auto with_module = [&](const std::string& script, const Arguments& arguments = {}) {
        const std::string load = R"sh(module() { eval "$(modulecmd bash "$@")"; }
            ours() { env | grep -E '^(LD_.*|PATH|PKG_CONFIG_PATH|CMAKE_PREFIX_PATH)=' | sort; }
            before=$(ours)
            module load sacache/)sh" SACACHE_VERSION "\n";
        return succeed(fabric.host()
                           .plain(shell(load + script, arguments).arguments)
                           .with("MODULEPATH", prefix + "/share/modulefiles"));
    };
    CHECK(with_module("command -v sacache; pkg-config --variable=prefix sacache") ==
          prefix + "/bin/sacache\n" + prefix + "\n");
    CHECK(with_module(R"sh(module unload sacache; diff <(echo "$before") <(ours))sh") == "");

    fabric.traffic().reset();
    for (int round = 0; round < 3; ++round)
        CHECK(contains(with_module(R"(exec "$@")", saquery_to(fabric, 6)), gid_text(Fabric::gid(6))));
    CHECK(fabric.traffic().path_queries() == 1);
}

TEST_CASE("built by GCC 11 with the oldest libraries, sacache does the main job and needs only glibc 2.28")
{
    const Outcome outcome = run({{source_path("scripts/build-oldest")}}, build_limit);
    if (outcome.status == 77)
        skip_and_exit(outcome.out);
    REQUIRE_MESSAGE(outcome.status == 0, outcome.out, outcome.err);

    const std::string prefix = std::filesystem::canonical(source_path("build-oldest/usr"));
    check_main_job(prefix, prefix + "/lib");
    const std::string newest = succeed(shell(
        R"(objdump -T "$1"/bin/sacache "$1"/lib/{.,*}/libsacache*.so | grep -o 'GLIBC_[0-9.]\+' | sort -V | tail -1)",
        {prefix}));
    CHECK(strverscmp(newest.c_str(), "GLIBC_2.28\n") <= 0);
}

TEST_SUITE("slow" * doctest::skip())
{
    TEST_CASE("built without any feature, sacache does the main job, needs none of their libraries, and names each")
    {
        const std::string tree = build_path("tests/no-features");
        const TempDir prefix;
        if (!std::filesystem::exists(tree + "/build.ninja"))
            succeed({{"meson", "setup", tree, source_path("."), "--buildtype=plain", "--prefix=/", "--libdir=lib",
                      "--auto-features=disabled"}},
                    build_limit);
        succeed({{"meson", "install", "-C", tree, "--destdir", prefix.path()}}, build_limit);
        const std::string program = prefix / "bin/sacache";
        check_main_job(prefix.path(), prefix / "lib");

        CHECK(!std::filesystem::exists(prefix / "lib/ibacm"));
        const std::string needed = succeed({{"objdump", "-p", program}});
        for (const char* library : {"libcurl", "libmnl"})
            CHECK(!contains(needed, library));

        const auto check_names = [](const Outcome& outcome, const std::string& feature) {
            CHECK(outcome.status != 0);
            CHECK_MESSAGE(contains(outcome.err, "built without the feature " + feature), outcome.err);
        };
        for (const auto& [feature, config] : std::initializer_list<std::pair<const char*, const char*>>{
                 {"netlink", "netlink = true"},
                 {"netlink", "watch_neighbours = true"},
                 {"relay", "[[relay]]\nrole = 'listener'\ninterface = 'ib0'\nkey_file = '/key'"},
                 {"published", "[published]\nurls = ['file:///tables']\npublic_key_file = '/key.pub'"}}) {
            write_file(prefix / "config", config);
            check_names(run({{program, "agent", "--check", "--config", prefix / "config"}}), feature);
        }
        check_names(run({{program, "publish", "--new-key", prefix / "key"}}), "published");
    }
}

} // namespace sacache::test
