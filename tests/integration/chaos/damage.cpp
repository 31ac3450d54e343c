#include "integration/chaos/damage.hpp"

#include "support/fake/sockets.hpp"
#include "support/files.hpp"

#include <fcntl.h>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sched.h>
#include <sys/mount.h>

namespace sacache::test {
namespace {

// Files come and go meanwhile, which is no error.
void for_each_file(const std::string& directory, const std::function<void(int file, size_t size)>& damage)
{
    std::error_code gone;
    for (std::filesystem::recursive_directory_iterator entry(directory, gone), end; entry != end;
         entry.increment(gone)) {
        const int file = entry->is_regular_file(gone) ? open(entry->path().c_str(), O_WRONLY | O_CLOEXEC) : -1;
        if (file < 0)
            continue;
        if (const off_t size = lseek(file, 0, SEEK_END); size > 0)
            damage(file, size);
        close(file);
    }
}

} // namespace

bool enter_mount_namespace()
{
    const auto user = std::to_string(geteuid()), group = std::to_string(getegid());
    if (unshare(CLONE_NEWNS) != 0) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0)
            return false;
        std::ofstream("/proc/self/setgroups") << "deny";
        std::ofstream("/proc/self/uid_map") << user + " " + user + " 1";
        std::ofstream("/proc/self/gid_map") << group + " " + group + " 1";
    }
    return mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

RunDirectoryDamage::RunDirectoryDamage(const std::string& run_directory, bool fillable)
    : run_directory_(run_directory), parent_(std::filesystem::path(run_directory).parent_path()), fillable_(fillable)
{
    if (fillable_)
        or_throw(mount("tmpfs", parent_.c_str(), "tmpfs", 0, "size=16m,mode=755"), "mount " + parent_);
}

RunDirectoryDamage::~RunDirectoryDamage()
{
    if (fillable_)
        umount2(parent_.c_str(), MNT_DETACH);
}

std::string RunDirectoryDamage::remove()
{
    std::error_code refilled;
    std::filesystem::remove_all(run_directory_, refilled);
    return "deleted";
}

std::string RunDirectoryDamage::fill()
{
    if (!fillable_)
        return "not filled, for want of a mount namespace";
    const std::string page(4096, 'x');
    for (std::ofstream filler(parent_ + "/filler", std::ios::app); filler << page << std::flush;) {
    }
    return "filled";
}

void RunDirectoryDamage::make_room()
{
    std::filesystem::remove(parent_ + "/filler");
}

std::string RunDirectoryDamage::overwrite(std::mt19937& random)
{
    for_each_file(run_directory_, [&](int file, size_t size) {
        std::string garbage(size, 0);
        std::ranges::generate(garbage, std::minstd_rand(random()));
        std::ignore = pwrite(file, garbage.data(), size, 0);
    });
    return "overwritten";
}

std::string RunDirectoryDamage::flip_bytes(std::mt19937& random)
{
    for_each_file(run_directory_, [&](int file, size_t size) {
        std::minstd_rand local(random());
        for (size_t count = 1 + size / 1000; count > 0; --count) {
            const auto byte = static_cast<uint8_t>(local());
            std::ignore = pwrite(file, &byte, 1, static_cast<off_t>(local() % size));
        }
    });
    return "corrupted";
}

} // namespace sacache::test
