#pragma once

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <unistd.h>

namespace sacache::test {

// `return skip("why");` in a test case makes it count as skipped instead of passed.
inline void skip(const std::string& reason)
{
    std::printf("\nSKIPPED: %s\n", reason.c_str());
    std::fflush(stdout);
}

// For a fixture, which cannot return from its case. It ends the process: call it before anything is started.
[[noreturn]] inline void skip_and_exit(const std::string& reason)
{
    skip(reason);
    std::_Exit(77);
}

// Skips unless each program is on PATH or in /usr/sbin.
inline void skip_without(std::initializer_list<std::string> programs)
{
    const char* path = std::getenv("PATH");
    for (const std::string& program : programs) {
        std::istringstream directories(std::string(path ? path : "/usr/bin") + ":/usr/sbin");
        bool found = false;
        for (std::string directory; !found && std::getline(directories, directory, ':');)
            found = access(directory.append("/").append(program).c_str(), X_OK) == 0;
        if (!found)
            skip_and_exit(program + " is not installed");
    }
}

} // namespace sacache::test
