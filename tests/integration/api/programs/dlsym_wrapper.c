/* Stands for a tool that watches symbol lookups, under which RTLD_NEXT counts from the tool and not from the caller. */
#include <dlfcn.h>
#include <string.h>

volatile int lookups;

void* dlsym(void* handle, const char* name)
{
    void* (*next)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    /* A tail call keeps the caller, which the fake driver needs. */
    if (strncmp(name, "umad_", 5) != 0)
        return next(handle, name);
    void* symbol = next(handle, name);
    ++lookups; /* Not a tail call. */
    return symbol;
}
