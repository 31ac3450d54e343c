#include "client/installation.hpp"

#include "base/trust.hpp"

#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace sacache {

// Not dladdr(): its name may be relative to a directory that the program has left, and it takes the loader's lock.
bool find_own_directory(char* directory)
{
    std::FILE* maps = std::fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    const auto here = reinterpret_cast<std::uintptr_t>(&find_own_directory);
    bool found = false;
    char* line = nullptr;
    for (std::size_t room = 0; !found && getline(&line, &room, maps) > 0;) {
        char* dash = nullptr;
        const std::uintptr_t start = std::strtoull(line, &dash, 16);
        const char* path = std::strchr(line, '/');
        if (path && start <= here && here < std::strtoull(dash + 1, nullptr, 16))
            found = std::snprintf(directory, PATH_MAX, "%.*s", int(std::strrchr(path, '/') - path), path) < PATH_MAX;
    }
    std::free(line);
    std::fclose(maps);
    return found;
}

bool find_own_program(char* program)
{
    // From the library directory or one below it, and from the program itself.
    constexpr const char* from_below = "../" SACACHE_LIBDIR_TO_BINDIR;
    constexpr const char* places[] = {SACACHE_LIBDIR_TO_BINDIR, from_below, "."};
    struct stat home;
    if (find_own_directory(program) && stat(program, &home) == 0) {
        const std::size_t length = std::strlen(program);
        for (const char* place : places) {
            // A copy of the library in a public directory must not run whatever somebody put beside it.
            struct stat file;
            if (std::snprintf(program + length, PATH_MAX - length, "/%s/sacache", place) < int(PATH_MAX - length) &&
                stat(program, &file) == 0 && S_ISREG(file.st_mode) &&
                (is_trusted_user(file.st_uid) || file.st_uid == home.st_uid))
                return true;
        }
    }
    std::snprintf(program, PATH_MAX, "%s/sacache", SACACHE_BINDIR);
    return access(program, X_OK) == 0;
}

} // namespace sacache
