// Preparing a child's environment.
#include "base/thread_guards.hpp"
#include "client/preloading.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <sacache/sacache.h>
#include <span>
#include <unistd.h>

namespace {

// Null unless `variable` starts with `name`, which ends in '='.
const char* value_if_named(const char* variable, const char* name)
{
    return std::strncmp(variable, name, std::strlen(name)) == 0 ? variable + std::strlen(name) : nullptr;
}

} // namespace

int sacache_prepare_environment(char* const* environment, char*** prepared)
{
    constexpr const char* preload_is = "LD_PRELOAD=";
    constexpr const char* library_path_is = "LD_LIBRARY_PATH=";
    if (!prepared)
        return -EINVAL;
    *prepared = nullptr;
    const sacache::ErrnoCancelGuard errno_guard;
    const std::unique_ptr<sacache::Preloading> preloading(new (std::nothrow) sacache::Preloading);
    if (const int cause = preloading ? preloading->find() : ENOMEM)
        return -cause;

    environment = environment ? environment : environ;
    const char* old_preload = nullptr;
    const char* old_library_path = nullptr;
    std::size_t count = 0;
    std::size_t text_size = std::strlen(preload_is) + std::strlen(library_path_is) + 2;
    for (; environment && environment[count]; ++count) {
        // Of two with one name, the loader heeds the last.
        if (const char* value = value_if_named(environment[count], preload_is))
            old_preload = value;
        if (const char* value = value_if_named(environment[count], library_path_is))
            old_library_path = value;
        text_size += std::strlen(environment[count]) + 1;
    }
    const auto preload = preloading->preload(old_preload);
    const auto library_path = preloading->library_path(old_library_path);
    if (!preload || !library_path)
        return -ENOMEM;
    text_size += std::strlen(preload.get()) + std::strlen(library_path.get());

    // The text follows the pointers.
    auto** next = static_cast<char**>(std::malloc((count + 3) * sizeof(char*) + text_size));
    *prepared = next;
    if (!next)
        return -ENOMEM;
    char* text = reinterpret_cast<char*>(next + count + 3);
    const auto add = [&](const char* name, const char* value) {
        *next++ = text;
        text = stpcpy(stpcpy(text, name), value) + 1;
    };
    for (const char* variable : std::span(environment, count))
        if (!value_if_named(variable, preload_is) && !value_if_named(variable, library_path_is))
            add("", variable);
    add(preload_is, preload.get());
    if (library_path[0])
        add(library_path_is, library_path.get());
    *next = nullptr;
    return 0;
}
