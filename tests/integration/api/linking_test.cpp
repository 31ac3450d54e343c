// The ways by which the library gets into a program, and what it shows there.
#include "support/fake/opensm_fabric.hpp"
#include "support/skip.hpp"

#include <doctest/doctest.h>
#include <iterator>
#include <set>
#include <sstream>

namespace sacache::test {
namespace {

std::set<std::string> words_in(const std::string& text)
{
    std::istringstream stream(text);
    return {std::istream_iterator<std::string>(stream), {}};
}

std::set<std::string> exports_of(const std::string& library)
{
    const Outcome listed = run({{"nm", "--dynamic", "--defined-only", "--format=just-symbols", library}});
    REQUIRE(listed.status == 0);
    return words_in(listed.out);
}

// Of the two that path_asker.c makes.
size_t queries_reaching_sa(OpenSmFabric& rig, const Command& command)
{
    REQUIRE(rig.sacache({"flush"}).status == 0);
    rig.gate().take_traffic();
    const Outcome outcome = run(command);
    CHECK(outcome.out == "2 answers\n");
    CHECK(outcome.err == "");
    return rig.gate().traffic().paths();
}

} // namespace

TEST_CASE("the libraries export the pinned symbols and no other")
{
    CHECK(exports_of(sacache_preload()) == words_in(read_file(source_path("tests/integration/api/exports.txt"))));
    CHECK(exports_of(staged_libdir() + "/sacache/stand-in/libibumad.so").empty());
}

TEST_CASE("the library needs only the C library, and has no constructor of its own")
{
    if (SANITIZED)
        return skip("a sanitizer brings its runtime and its constructors");
    const Outcome dynamic = run({{"readelf", "--dynamic", sacache_preload()}, {{"LC_ALL", "C"}}});
    std::set<std::string> needed;
    for (const std::string& word : words_in(dynamic.out))
        if (word.starts_with("[lib"))
            needed.insert(word);
    CHECK(needed == std::set<std::string>{"[libc.so.6]", "[libsacache.so.0]"});
    CHECK(!contains(run({{"nm", "--dynamic", sacache_preload()}}).out, " _Z"));
    CHECK(!contains(run({{"nm", sacache_preload()}}).out, "_GLOBAL__sub_I"));
}

TEST_CASE("linking -lsacache before -libumad gives the switch, and the preload adds no second one")
{
    OpenSmFabric rig;
    rig.start_agent();
    const Arguments program{build_path("tests/integration/api/asker-linked")};
    CHECK(queries_reaching_sa(rig, rig.plain(program)) == 1);
    CHECK(queries_reaching_sa(rig, rig.cached(program)) == 1);

    std::istringstream loaded(run(rig.cached(program).with("LD_TRACE_LOADED_OBJECTS", "1")).out);
    int copies = 0;
    for (std::string line; std::getline(loaded, line);)
        copies += contains(line, "libsacache");
    CHECK(copies == 1);
}

TEST_CASE("a program gets hits under a library that wraps dlsym, whichever is preloaded first")
{
    if (SANITIZED)
        return skip("a sanitizer finds its own next functions by dlsym");
    OpenSmFabric rig;
    rig.start_agent();
    const std::string wrapper = build_path("tests/integration/api/libdlsym-wrapper.so");
    for (const std::string& preload : {wrapper + ":" + sacache_preload(), sacache_preload() + ":" + wrapper})
        CHECK(queries_reaching_sa(rig, rig.cached({build_path("tests/integration/api/asker-linked")}, preload)) == 1);
}

TEST_CASE("a module that brings libibumad in RTLD_LOCAL gets hits")
{
    OpenSmFabric rig;
    rig.start_agent();
    const Arguments program{build_path("tests/integration/api/load-local"),
                            build_path("tests/integration/api/libasker.so")};
    CHECK(queries_reaching_sa(rig, rig.plain(program)) == 2);
    CHECK(queries_reaching_sa(rig, rig.cached(program)) == 1);
}

TEST_CASE("a program that dlopens libibumad.so gets hits, and finds every symbol, through the shim")
{
    OpenSmFabric rig;
    rig.start_agent();
    Arguments program{build_path("tests/integration/api/asker-by-handle")};
    for (const std::string& symbol : exports_of(LIBIBUMAD))
        if (contains(symbol, "@@"))
            program.push_back(symbol.substr(0, symbol.find('@')));
    REQUIRE(program.size() > 30);

    CHECK(queries_reaching_sa(rig, rig.cached(program)) == 2);
    CHECK(queries_reaching_sa(rig, rig.plain(program).with("LD_LIBRARY_PATH", staged_libdir() + "/sacache/stand-in")) ==
          1);
    program.insert(program.begin(), {sacache_program(), "run", "--"});
    CHECK(queries_reaching_sa(rig, rig.plain(program)) == 1);
}

} // namespace sacache::test
