/*
 * What a job launcher does on each host: warm the cache for the job, start the ranks preloaded, and wait for them.
 *
 *   cc launcher.c -o launcher $(pkg-config --cflags --libs sacache)
 *   ./launcher 'node[001-128]' 4 ./solver --input mesh
 */
#include <sacache/sacache.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static int show_progress(void* context, unsigned done, unsigned total)
{
    fprintf(context, "launcher: %u of %u paths\n", done, total);
    return 0;
}

static void show_problem(void* context, const char* text)
{
    fprintf(context, "launcher: %s\n", text);
}

/* A cold cache only makes the job start more slowly, so a failure here is no reason to stop. */
static void warm(const char* hosts)
{
    const struct sacache_warm_request request = {.size = sizeof request,
                                                 .destinations = &hosts,
                                                 .destination_count = 1,
                                                 .timeout_ms = 20000,
                                                 .progress = show_progress,
                                                 .problem = show_problem,
                                                 .context = stderr};
    struct sacache_port* port;
    int result = sacache_open(NULL, &port);
    if (result == 0) {
        result = sacache_warm(port, &request);
        sacache_close(port);
    }
    if (result < 0)
        fprintf(stderr, "launcher: the cache is not fully warm: %s\n", strerror(-result));
}

int main(int argc, char** argv)
{
    char* rest = NULL;
    const long ranks = argc > 3 ? strtol(argv[2], &rest, 10) : 0;
    if (ranks < 1 || *rest) {
        fprintf(stderr, "usage: launcher HOSTLIST RANKS PROGRAM [ARGUMENT...]\n");
        return 2;
    }
    warm(argv[1]);

    char** environment;
    int error = -sacache_prepare_environment(NULL, &environment);
    pid_t child;
    for (long rank = 0; rank < ranks && !error; ++rank)
        error = posix_spawnp(&child, argv[3], NULL, NULL, argv + 3, environment);
    if (error)
        fprintf(stderr, "launcher: cannot start %s: %s\n", argv[3], strerror(error));
    free(environment);

    int failed = error != 0;
    for (int status; wait(&status) > 0;)
        failed |= status != 0;
    return failed;
}
