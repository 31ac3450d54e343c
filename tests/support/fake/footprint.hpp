#pragma once

#include "support/files.hpp"

#include <algorithm>
#include <filesystem>

namespace sacache::test {

// What a process holds.
struct Footprint {
    long fds = 0;
    long mappings = 0;
    long private_kib = 0;

    static Footprint of(pid_t pid)
    {
        const auto proc = "/proc/" + std::to_string(pid);
        const auto status = read_file(proc + "/status");
        const std::string field = "RssAnon:";
        return {std::distance(std::filesystem::directory_iterator(proc + "/fd"), {}),
                std::ranges::count(read_file(proc + "/maps"), '\n'),
                std::stol(status.substr(status.find(field) + field.size()))};
    }

    std::string text() const
    {
        return std::to_string(fds) + " fds, " + std::to_string(mappings) + " mappings, " + std::to_string(private_kib) +
               " KiB";
    }
};

} // namespace sacache::test
