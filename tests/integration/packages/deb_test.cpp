#include "integration/ibacm/namespaces.hpp"
#include "integration/packages/installation.hpp"

#include <cstring>
#include <sys/mount.h>

namespace sacache::test {
namespace {

// This machine, but what the case changes in /usr, /etc and /var stays in its own mount namespace.
// It seems to run systemd: systemctl is a script that records its arguments.
class PrivateSystem {
public:
    PrivateSystem()
    {
        if (geteuid() != 0 || !std::filesystem::is_symlink("/lib"))
            skip_and_exit("installing packages needs root, and /lib as a link into /usr");
        if (run({{"dpkg-query", "--status", "sacache"}}).status == 0)
            skip_and_exit("this machine has a package of sacache already");
        if (const auto problem = enter_private_namespaces())
            skip_and_exit(*problem);
        for (const std::string directory : {"/usr", "/etc", "/var"}) {
            const std::string changes = "/run/changes" + directory;
            const std::string work = "/run/work" + directory;
            std::filesystem::create_directories(changes);
            std::filesystem::create_directories(work);
            std::string options = "lowerdir=" + directory;
            options.append(",upperdir=").append(changes).append(",workdir=").append(work);
            if (mount("overlay", directory.c_str(), "overlay", 0, options.c_str()) != 0)
                skip_and_exit("cannot mount an overlay on " + directory + ": " + std::strerror(errno));
        }
        // Containers forbid restarts with policy-rc.d. Indexing the man pages takes long.
        succeed(shell(R"(mkdir -p /run/systemd/system
                         rm -f /usr/bin/systemctl /usr/sbin/policy-rc.d /var/lib/man-db/auto-update
                         printf '#!/bin/sh\necho "$*" >>/run/systemctl.log\n' >/usr/bin/systemctl
                         chmod +x /usr/bin/systemctl)"));
    }

    // Runs a package manager, with the folder as $1. Returns the calls of systemctl that it caused.
    static std::string change(const std::string& command, const std::string& folder = "")
    {
        write_file("/run/systemctl.log", "");
        succeed(shell(command, {folder}).with("DEBIAN_FRONTEND", "noninteractive"), 5min);
        return read_file("/run/systemctl.log");
    }
    static std::string install(const std::string& folder) { return change(R"(dpkg --install "$1"/*.deb)", folder); }

    static std::string files_of_sacache()
    {
        return succeed({{"find", "/run/changes", "-path", "*sacache*", "!", "-type", "c"}});
    }

    static std::string libdir() { return "/usr/lib/" + succeed(shell("printf %s $(cc -print-multiarch)")); }
};

} // namespace

TEST_CASE("lintian has no error or warning for the Debian packages")
{
    skip_without({"lintian"});
    succeed(shell(R"(lintian --fail-on error,warning --allow-root "$1"/*.deb)", {built("deb")}), build_limit);
}

TEST_CASE("the Debian packages install without starting anything, do the main job, and leave nothing when purged")
{
    const std::string packages = built("deb");
    const PrivateSystem system;

    system.change(R"(dpkg --install "$1"/libsacache0_*.deb)", packages);
    CHECK(std::filesystem::exists(system.libdir() + "/libsacache-preload.so"));
    CHECK(!std::filesystem::exists("/usr/bin/sacache"));

    const std::string calls = system.install(packages);
    CHECK_MESSAGE(!contains(calls, " start "), calls);
    CHECK_MESSAGE(!contains(calls, "enable"), calls);
    CHECK(succeed({{"dpkg-query", "--showformat=${Version}", "--show", "sacache"}}) == SACACHE_VERSION);
    succeed({{"sacache", "agent", "--check", "--config", "/etc/sacache/sacache.toml"}});
    check_main_job("/usr", system.libdir());

    std::filesystem::create_directory("/var/lib/sacache");
    write_file("/var/lib/sacache/snapshot", "");
    const std::string on_removal = system.change("dpkg --remove sacache libsacache0 libsacache-dev");
    for (const std::string unit : {"sacache.service", "sacache.socket", "sacache-metrics.timer"})
        CHECK(contains(on_removal, "disable --now " + unit + "\n"));
    CHECK(!std::filesystem::exists("/usr/bin/sacache"));
    CHECK(std::filesystem::exists("/etc/sacache/sacache.toml"));
    system.change("dpkg --purge sacache");
    CHECK(system.files_of_sacache() == "");
}

TEST_CASE("the Debian packages upgrade that of 0.1.0, keep its files and edited config, and restart only the agent")
{
    const std::string packages = built("deb");
    const std::string release = built("deb-0.1.0");
    const PrivateSystem system;
    system.install(release);
    REQUIRE(succeed({{"sacache", "--version"}}) == "sacache 0.1.0\n");
    const std::string config = "max_age = \"7m\"\n";
    write_file("/etc/sacache/sacache.toml", config);
    const TempDir work;
    succeed({{"cc", "/usr/share/doc/sacache/examples/resolve.c", "-o", work / "resolve", "-lsacache"}});
    std::istringstream old_files(succeed({{"dpkg-query", "--listfiles", "sacache"}}));

    const std::string calls = system.change(
        R"(apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-confold "$1"/*.deb)", packages);
    CHECK_MESSAGE(contains(calls, "try-restart sacache.service"), calls);
    CHECK_MESSAGE(!contains(calls, "sacache.socket"), calls);
    CHECK_MESSAGE(!contains(calls, "disable"), calls);
    CHECK(read_file("/etc/sacache/sacache.toml") == config);
    CHECK(succeed({{"sacache", "--version"}}) == "sacache " SACACHE_VERSION "\n");
    // A library's full name changes with each release. Containers leave out the documentation.
    for (std::string file; std::getline(old_files, file);)
        if (!contains(file, "/share/doc/") && !contains(file, "/share/man/"))
            CHECK_MESSAGE(std::filesystem::exists(file) != file.ends_with(".so.0.1.0"), file);

    Fabric fabric;
    check_resolves(fabric, fabric.host().plain({work / "resolve"}), "/usr");
}

} // namespace sacache::test
