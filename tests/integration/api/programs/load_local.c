/* load-local MODULE: loads it RTLD_LOCAL, as an MPI library does its components, and calls its main(). */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char** arguments)
{
    void* module = count == 2 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    int (*its_main)(int, char**) = module ? (int (*)(int, char**))dlsym(module, "main") : NULL;
    return its_main ? its_main(1, arguments + 1) : puts("cannot load it");
}
