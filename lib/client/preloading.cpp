#include "client/preloading.hpp"

#include "client/installation.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <unistd.h>

namespace sacache {
namespace {

constexpr char preload_name[] = "libsacache-preload.so";

// `starts` has a zero after each, and one more at the end.
bool is_named_like(const char* entry, std::size_t length, const char* starts)
{
    const auto* slash = static_cast<const char*>(memrchr(entry, '/', length));
    for (const char* start = starts; *start; start += std::strlen(start) + 1)
        if (std::strncmp(slash ? slash + 1 : entry, start, std::strlen(start)) == 0)
            return true;
    return false;
}

// Fills a buffer of PATH_MAX bytes with the true name of `place`, if that holds `file`.
bool find_directory_with(const char* file, const char* from, const char* place, char* found)
{
    char path[PATH_MAX];
    if (std::snprintf(path, sizeof path, "%s/%s/%s", from, place, file) >= PATH_MAX || access(path, R_OK) != 0)
        return false;
    *std::strrchr(path, '/') = 0;
    return realpath(path, found);
}

} // namespace

Malloced<char> preload_list(const char* list, const char* ours)
{
    list = list ? list : "";
    auto result = allocate_zeroed<char>(std::strlen(list) + (ours ? std::strlen(ours) : 0) + 2);
    char* next = result.get();
    const auto append = [&](const char* entry, std::size_t length) {
        if (next != result.get())
            *next++ = ':';
        next = static_cast<char*>(mempcpy(next, entry, length));
    };
    for (std::size_t length = 0; result; list += length) {
        list += std::strspn(list, ": ");
        length = std::strcspn(list, ": ");
        if (ours &&
            !is_named_like(list, length, "libasan.\0libhwasan.\0liblsan.\0libtsan.\0libubsan.\0libclang_rt.\0")) {
            append(ours, std::strlen(ours));
            ours = nullptr;
        }
        if (length == 0)
            break;
        if (!is_named_like(list, length, "libsacache.so\0libsacache-preload.so\0"))
            append(list, length);
    }
    return result;
}

int Preloading::find(const char* place)
{
    char home[PATH_MAX];
    char directory[PATH_MAX];
    if (!find_own_directory(home) || !(find_directory_with(preload_name, home, place, directory) ||
                                       find_directory_with(preload_name, home, SACACHE_BINDIR_TO_LIBDIR, directory)))
        return ENOENT;
    if (std::snprintf(library_, sizeof library_, "%s/%s", directory, preload_name) >= PATH_MAX ||
        std::strpbrk(directory, ":;"))
        return EINVAL;

    char* next = directories_;
    if (char shim[PATH_MAX]; find_directory_with("libibumad.so", directory, "sacache/stand-in", shim))
        next = stpcpy(stpcpy(next, shim), ":");
    // The loader splits LD_PRELOAD at spaces too, but not the library path.
    if (std::strchr(directory, ' '))
        stpcpy(stpcpy(next, directory), ":");
    return 0;
}

Malloced<char> Preloading::preload(const char* list) const
{
    return preload_list(list, std::strchr(library_, ' ') ? preload_name : library_);
}

Malloced<char> Preloading::library_path(const char* list) const
{
    list = list ? list : "";
    const std::size_t size = std::strlen(directories_);
    auto result = allocate_zeroed<char>(size + std::strlen(list) + 1);
    if (!result)
        return result;
    const bool has_them =
        size > 0 && std::strncmp(list, directories_, size - 1) == 0 && (list[size - 1] == ':' || !list[size - 1]);
    stpcpy(has_them ? result.get() : stpcpy(result.get(), directories_), list);
    // An empty entry would stand for the working directory.
    if (!*list && size > 0)
        result[size - 1] = 0;
    return result;
}

} // namespace sacache
