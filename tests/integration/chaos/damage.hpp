// What can happen to a run directory.
#pragma once

#include <random>
#include <string>

namespace sacache::test {

// Gives this process mounts of its own, which vanish with it. Call it before any thread starts. False if not allowed.
bool enter_mount_namespace();

class RunDirectoryDamage {
public:
    // If `fillable`, mounts a small file system on the parent of the run directory.
    RunDirectoryDamage(const std::string& run_directory, bool fillable);
    ~RunDirectoryDamage();
    RunDirectoryDamage(const RunDirectoryDamage&) = delete;
    RunDirectoryDamage& operator=(const RunDirectoryDamage&) = delete;

    // Each returns a word for the log.
    std::string remove();
    std::string fill();
    // In place, under the processes that have the files mapped: all of each file, or a few bytes here and there.
    std::string overwrite(std::mt19937& random);
    std::string flip_bytes(std::mt19937& random);
    void make_room();

private:
    std::string run_directory_;
    std::string parent_;
    bool fillable_;
};

} // namespace sacache::test
