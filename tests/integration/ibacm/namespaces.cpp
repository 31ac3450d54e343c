#include "integration/ibacm/namespaces.hpp"

#include "support/files.hpp"

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

namespace sacache::test {
namespace {

bool entered_namespaces = false;

bool write_own(const std::string& name, const std::string& text)
{
    return static_cast<bool>(std::ofstream("/proc/self/" + name) << text << std::flush);
}

// Only a user who is root there keeps the right to set up the network across exec.
bool become_root_of_new_user_namespace()
{
    const auto user = std::to_string(geteuid());
    const auto group = std::to_string(getegid());
    return unshare(CLONE_NEWUSER) == 0 && write_own("setgroups", "deny") && write_own("uid_map", "0 " + user + " 1") &&
           write_own("gid_map", "0 " + group + " 1");
}

} // namespace

std::optional<std::string> enter_private_namespaces()
{
    for (const std::filesystem::path& needed : {std::filesystem::temp_directory_path(), {build_path("")}})
        if (std::filesystem::canonical(needed).string().starts_with("/run/"))
            return "a private /run would hide " + needed.string();

    constexpr int kinds = CLONE_NEWNS | CLONE_NEWNET;
    entered_namespaces = (unshare(kinds) == 0 || (become_root_of_new_user_namespace() && unshare(kinds) == 0)) &&
                         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                         mount("tmpfs", "/run", "tmpfs", 0, "mode=0755") == 0;
    if (entered_namespaces)
        return {};
    return std::string("ibacm needs a private mount and network namespace: ") + std::strerror(errno);
}

bool is_in_private_namespaces()
{
    return entered_namespaces;
}

} // namespace sacache::test
