// What users built or wrote for release 0.1.0 works with today's libraries and agent, unchanged.
#include "integration/compatibility/release.hpp"

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

namespace sacache::test {
namespace {

namespace fs = std::filesystem;

Command with_todays_library(const Rig& rig, const Arguments& arguments)
{
    return rig.plain(arguments).with("LD_LIBRARY_PATH", staged_libdir());
}

// The switch loads only plug-ins that nobody else can change.
std::string private_copy(const Rig& rig, const fs::path& plugin)
{
    const fs::path copy = rig.directory() / plugin.filename();
    fs::copy_file(plugin, copy);
    fs::permissions(copy, fs::perms::owner_all);
    return copy;
}

// With their versions.
std::set<std::string> symbols_of(const std::string& library)
{
    std::istringstream listed(output_of({{"nm", "--dynamic", "--defined-only", "--format=just-symbols", library}}));
    return {std::istream_iterator<std::string>(listed), {}};
}

struct Installed {
    Installed() { output_of({{"meson", "install", "--no-rebuild", "-C", build_path(""), "--destdir", root.path()}}); }

    // For a path under the prefix of the release, whose libdir is "lib".
    fs::path counterpart(const std::string& path) const
    {
        const bool in_libdir = path.starts_with("lib/") && !path.starts_with("lib/systemd");
        return root.path() + (in_libdir ? INSTALL_LIBDIR + path.substr(3) : INSTALL_PREFIX "/" + path);
    }

    TempDir root;
};

} // namespace

TEST_CASE("a program that was built against 0.1.0 resolves and hits with today's library")
{
    const std::string resolve = released("programs/resolve");
    FakeFabric rig({.hosts = 16});
    const std::string gid = gid_text(rig_host(5).gid());
    const Command command = with_todays_library(rig, {resolve, gid});
    REQUIRE(contains(output_of(command.with("LD_TRACE_LOADED_OBJECTS", "1")), staged_libdir() + "/libsacache.so.0"));

    rig.with_sa([](ModelSa& sa) { sa.set_sl(5, 6); });
    const std::string path = gid + ": dlid " + std::to_string(rig_host(5).lid) + ", sl 6, ";
    CHECK(output_of(command) == path + "fetched\n");
    CHECK(output_of(command) == path + "hit\n");
}

TEST_CASE("a launcher that was built against 0.1.0 warms today's cache, and preloads today's library")
{
    const std::string launcher = released("programs/launcher");
    FakeFabric rig({.hosts = 16});
    const std::string preloads =
        output_of(with_todays_library(rig, {launcher, "h[1-8]", "1", "printenv", "LD_PRELOAD"}));
    CHECK(contains(preloads, sacache_preload()));
    CHECK(rig.gate().take_traffic().paths() > 0);
    CHECK(Client(rig.cached()).ask(path_to(7)).has_record());
    CHECK(rig.gate().traffic().paths() == 0);
}

TEST_CASE("today's library refuses bad arguments with the error codes of 0.1.0")
{
    const std::string program = released("programs/bad-arguments");
    FakeFabric rig({.hosts = 16});
    CHECK(output_of(with_todays_library(rig, {program})) == "done\n");
}

TEST_CASE("plug-ins that were built against 0.1.0 work in today's switch")
{
    const std::string echo_user = released("programs/echo-user");
    FakeFabric rig({.hosts = 4});
    const std::string echo = private_copy(rig, released("programs/echo.so"));
    const auto echoed = [&](const std::string& method) {
        return output_of(rig.cached({echo_user, method}).with("SACACHE_PLUGINS", echo));
    };
    CHECK(echoed("1") == "agent ours, status 0, lid 9, method 129, tid 77\nunregister 0\n");
    CHECK(contains(echoed("2"), "agent ours, status 110, lid 9, method 2, tid 77"));
    CHECK(contains(echoed("3"), "agent ours, status 0, lid 9, method 3, tid 77"));

    Client guarded(rig.cached().with("SACACHE_PLUGINS", private_copy(rig, released("usr/lib/sacache/table_guard.so"))));
    CHECK(guarded.ask(sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC)).status() ==
          UMAD_SA_STATUS_INSUF_COMPS << 8);
    CHECK(rig.gate().traffic().paths() == 0);
    CHECK(guarded.ask(path_to(2)).has_record());
}

TEST_CASE("a config file with every key of 0.1.0 gives the rules that it gave there")
{
    const std::string old_program = released("usr/bin/sacache");
    const auto rules_by = [](const std::string& program) {
        const std::string file = source_path("tests/integration/compatibility/sacache-0.1.0.toml");
        return nlohmann::json::parse(output_of({{program, "agent", "--check", "--json", "--config", file}}))
            .at("rules");
    };
    const auto before = rules_by(old_program), now = rules_by(sacache_program());
    // Fields may be added, and so may built-in rules and their conditions.
    size_t compared = 0;
    for (const auto& rule : before) {
        const auto same = std::ranges::find(now, rule.at("name"), [](const auto& other) { return other.at("name"); });
        REQUIRE_MESSAGE(same != now.end(), rule.dump());
        const bool is_built_in = contains(rule.at("name").get<std::string>(), "built-in");
        for (const auto& [field, value] : rule.items())
            if (!is_built_in || field != "conditions")
                CHECK_MESSAGE(same->value(field, nlohmann::json()) == value, rule.dump(), " became ", same->dump());
        ++compared;
    }
    CHECK(compared >= 3);
}

TEST_CASE("every file that 0.1.0 installed is installed, and its libraries export every symbol that they did")
{
    const std::string prefix = released("usr/");
    const Installed today;
    for (const auto& entry : fs::recursive_directory_iterator(prefix)) {
        const std::string path = entry.path().string().substr(prefix.size());
        const bool is_library = path.ends_with(".so") || contains(path, ".so.");
        CAPTURE(path);
        // A library's full name changes with each release, and is reached through links.
        if (is_library && path.ends_with(".0.1.0"))
            continue;
        REQUIRE(fs::exists(today.counterpart(path)));
        if (!is_library)
            continue;
        const auto symbols = symbols_of(today.counterpart(path));
        for (const std::string& symbol : symbols_of(entry.path()))
            CHECK_MESSAGE(symbols.contains(symbol), symbol);
    }
}

TEST_CASE("no installed file names the source tree or the build tree, but in its debug information")
{
    if (SANITIZED)
        return skip("a sanitizer's reports name the sources");
    const Installed today;
    int binaries = 0;
    for (const auto& entry : fs::recursive_directory_iterator(today.root.path())) {
        if (!entry.is_regular_file() || entry.is_symlink())
            continue;
        if (read_file(entry.path()).starts_with("\177ELF")) {
            output_of({{"strip", "--strip-debug", entry.path()}});
            ++binaries;
        }
        const std::string contents = read_file(entry.path());
        // The last is where the program lies from the libraries in a build tree.
        for (const std::string& path : {source_path(""), build_path(""), std::string("../tools/sacache\0", 17)})
            CHECK_MESSAGE(!contains(contents, path), entry.path().string(), " has ", path);
    }
    CHECK(binaries >= 4);
}

} // namespace sacache::test
