#include "base/next_symbol.hpp"

#include <dlfcn.h>
#include <link.h>

namespace sacache {
namespace {

const link_map* object_with(const void* address)
{
    Dl_info info;
    void* object = nullptr;
    return address && dladdr1(address, &info, &object, RTLD_DL_LINKMAP) ? static_cast<link_map*>(object) : nullptr;
}

// The handle is never closed, since the function is kept.
void* symbol_in(const char* library, int flags, const char* name)
{
    void* handle = dlopen(library, RTLD_LAZY | flags);
    return handle ? dlsym(handle, name) : nullptr;
}

void* symbol_after_us(const char* name)
{
    void* next = dlsym(RTLD_NEXT, name);
    const link_map* found = object_with(next);
    const link_map* own = object_with(reinterpret_cast<void*>(&symbol_after_us));
    const link_map* earlier = own;
    while (earlier && earlier != found)
        earlier = earlier->l_prev;
    if (!earlier)
        return next;

    // Under a library that wraps dlsym, RTLD_NEXT counts from there, and finds us or one who calls us.
    for (const link_map* later = own->l_next; later; later = later->l_next)
        if (void* symbol = symbol_in(later->l_name, RTLD_NOLOAD, name); object_with(symbol) == later)
            return symbol;
    return nullptr;
}

} // namespace

void* find_next_symbol(const char* name, const char* library)
{
    // RTLD_NEXT sees no library that was loaded RTLD_LOCAL, nor one that the linker dropped because we define all that
    // the program uses.
    void* symbol = symbol_after_us(name);
    if (!symbol)
        symbol = symbol_in(library, RTLD_LOCAL, name);
    dlerror();
    return symbol;
}

} // namespace sacache
