/*
 * supervise SECONDS COMMAND...
 *
 * Runs the command and leaves none of its descendants behind, not even those that detach, as agents do. It gives up
 * after SECONDS (0 for never, status 124), on SIGINT, SIGTERM or SIGHUP, and when its own parent dies.
 */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static long parent_of(long pid)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/%ld/stat", pid);
    FILE* stat = fopen(text, "r");
    if (!stat)
        return 0;
    text[fread(text, 1, sizeof text - 1, stat)] = '\0';
    fclose(stat);
    const char* name_end = strrchr(text, ')');
    return name_end ? strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

static void kill_children(void)
{
    DIR* processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent* entry; (entry = readdir(processes));) {
        const long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0 && parent_of(pid) == getpid())
            kill((pid_t)pid, SIGKILL);
    }
    closedir(processes);
}

static int wait_for(pid_t command, const sigset_t* signals)
{
    for (;;) {
        const int number = sigwaitinfo(signals, NULL);
        if (number > 0 && number != SIGCHLD)
            return number == SIGALRM ? 124 : 128 + number;
        int status = 0;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == command)
                return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
}

int main(int argc, char** argv)
{
    if (argc < 3) {
        fputs("usage: supervise SECONDS COMMAND...\n", stderr);
        return 2;
    }
    sigset_t signals, original;
    sigemptyset(&signals);
    const int awaited[] = {SIGCHLD, SIGALRM, SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof awaited / sizeof *awaited; ++i)
        sigaddset(&signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &signals, &original);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    const pid_t command = fork();
    if (command == 0) {
        sigprocmask(SIG_SETMASK, &original, NULL);
        execvp(argv[2], argv + 2);
    }
    if (command <= 0) {
        perror(argv[2]);
        return 127;
    }
    alarm(strtoul(argv[1], NULL, 10));
    const int status = wait_for(command, &signals);
    /* Each death can hand us more orphans. */
    do
        kill_children();
    while (wait(NULL) > 0);
    return status;
}
