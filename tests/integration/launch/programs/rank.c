// Writes what it was started with to a new file in /run/ranks, and exits with the status in an argument "exit=N".
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char** argv)
{
    char path[] = "/run/ranks/XXXXXX";
    char name[17] = "";
    const int file = mkstemp(path);
    int status = 0;
    if (file < 0 || prctl(PR_GET_NAME, name) != 0)
        return 99;
    dprintf(file, "cached=%d\nname=%s\n", dlsym(RTLD_DEFAULT, "sacache_prepare_environment") != NULL, name);
    for (int i = 0; i < argc; ++i) {
        dprintf(file, "argument %d=%s\n", i, argv[i]);
        if (strncmp(argv[i], "exit=", 5) == 0)
            status = (int)strtol(argv[i] + 5, NULL, 10);
    }
    for (char** variable = environ; *variable; ++variable)
        dprintf(file, "%s\n", *variable);
    return status;
}
