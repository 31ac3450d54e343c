#include "client/agent_launcher.hpp"

#include "base/thread_guards.hpp"
#include "base/trace.hpp"
#include "client/installation.hpp"
#include "client/preloading.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sched.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// glibc's clone() under the name that sanitizers leave alone: they would take it for a fork.
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

namespace sacache {
namespace {

// Not string_view's, which can throw and so would link the C++ runtime in.
bool starts_with(const char* text, const char* start)
{
    return std::strncmp(text, start, std::strlen(start)) == 0;
}

// The program's environment, with our run directory in it and our library out of its LD_PRELOAD.
class AgentEnvironment {
public:
    explicit AgentEnvironment(const char* directory)
    {
        const auto preload = preload_list(std::getenv("LD_PRELOAD"), nullptr);
        if (!preload)
            return;
        const std::size_t directory_size = sizeof "SACACHE_DIR=" + std::strlen(directory);
        std::size_t count = 0;
        while (environ && environ[count])
            ++count;
        text_ = allocate_zeroed<char>(directory_size + sizeof "LD_PRELOAD=:" + std::strlen(preload.get()));
        variables_ = text_ ? allocate_zeroed<char*>(count + 3) : nullptr;
        if (!variables_)
            return;

        char** next = variables_.get();
        for (std::size_t i = 0; i < count; ++i)
            if (!starts_with(environ[i], "LD_PRELOAD=") && !starts_with(environ[i], "SACACHE_DIR="))
                *next++ = environ[i];
        *next++ = text_.get();
        std::snprintf(text_.get(), directory_size, "SACACHE_DIR=%s", directory);
        if (preload[0]) {
            *next = text_.get() + directory_size;
            stpcpy(stpcpy(*next, "LD_PRELOAD="), preload.get());
        }
    }

    char** get() const { return variables_.get(); }

private:
    Malloced<char> text_;
    Malloced<char*> variables_;
};

class Spawn {
public:
    Spawn(const char* program, char** environment, int socket, int lock) : program_(program), environment_(environment)
    {
        sigset_t all;
        sigset_t none;
        sigfillset(&all);
        sigemptyset(&none);
        posix_spawnattr_init(&attributes_);
        posix_spawnattr_setsigdefault(&attributes_, &all);
        posix_spawnattr_setsigmask(&attributes_, &none);
        posix_spawnattr_setflags(&attributes_, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

        // The agent closes the program's other descriptors itself.
        posix_spawn_file_actions_init(&actions_);
        prepared_ = posix_spawn_file_actions_adddup2(&actions_, socket, inherited_socket_fd) == 0 &&
                    posix_spawn_file_actions_adddup2(&actions_, lock, inherited_lock_fd) == 0;
        for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
            prepared_ = prepared_ && posix_spawn_file_actions_addopen(&actions_, fd, "/dev/null", O_RDWR, 0) == 0;
    }
    Spawn(const Spawn&) = delete;
    Spawn& operator=(const Spawn&) = delete;
    ~Spawn()
    {
        posix_spawn_file_actions_destroy(&actions_);
        posix_spawnattr_destroy(&attributes_);
    }

    // An intermediate process spawns the agent and exits, which hands the agent to init. It shares our memory, so
    // nothing is copied, and it has no exit signal, so only a wait for clones sees it. Returns an errno value.
    int run()
    {
        constexpr std::size_t stack_size = 128 << 10;
        const auto stack = allocate_zeroed<char>(stack_size);
        if (!prepared_ || !environment_ || !stack)
            return ENOMEM;
        const SignalsBlocked blocked;
        const pid_t intermediate = __clone(spawn_and_exit, stack.get() + stack_size, CLONE_VM | CLONE_VFORK, this);
        int status = 0;
        if (intermediate < 0 || waitpid(intermediate, &status, __WCLONE) < 0)
            return errno;
        return WIFEXITED(status) ? WEXITSTATUS(status) : ECHILD;
    }

private:
    static int spawn_and_exit(void* argument)
    {
        const auto& self = *static_cast<const Spawn*>(argument);
        const char* arguments[] = {self.program_, "agent", "--self-started", nullptr};
        pid_t agent = 0;
        return posix_spawn(&agent, self.program_, &self.actions_, &self.attributes_, const_cast<char**>(arguments),
                           self.environment_);
    }

    const char* program_;
    char** environment_;
    posix_spawnattr_t attributes_;
    posix_spawn_file_actions_t actions_;
    bool prepared_ = false;
};

Fd refuse_launch(int cause)
{
    errno = cause;
    return {};
}

} // namespace

Fd launch_agent(const RunDirectory& run_directory, int directory)
{
    // A setuid program would hand its caller's environment to a privileged agent.
    struct stat file;
    if (getauxval(AT_SECURE) || fstat(directory, &file) != 0 || file.st_uid != geteuid())
        return refuse_launch(EACCES);

    // An orphan becomes the child of such a process, whose wait for all its children would then never end.
    int is_subreaper = 0;
    if (getpid() == 1 || (prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper) == 0 && is_subreaper)) {
        trace("not starting an agent: it would become a child of this process, which is a subreaper or has pid 1");
        return refuse_launch(ECHILD);
    }

    constexpr int clear_of_inherited = inherited_lock_fd + 1;
    const Fd lock = RunDirectory::lock(directory).at_least(clear_of_inherited);
    if (!lock)
        return {};
    const Millis now = precise_now();
    if (RunDirectory::started_lately(directory, now) || !RunDirectory::mark_start(lock.get(), now))
        return refuse_launch(ECANCELED);

    const auto program = allocate_zeroed<char>(PATH_MAX);
    if (!program || !find_own_program(program.get())) {
        trace("cannot start the agent: the sacache program is not beside the library");
        return refuse_launch(ENOENT);
    }
    const Fd socket = run_directory.listen(directory).at_least(clear_of_inherited);
    Fd connection = socket ? run_directory.connect(directory) : Fd();
    if (!connection)
        return refuse_launch(errno == EWOULDBLOCK ? ECONNREFUSED : errno);

    const AgentEnvironment environment(run_directory.path());
    if (const int cause = Spawn(program.get(), environment.get(), socket.get(), lock.get()).run()) {
        trace("cannot start %s: %s", program.get(), std::strerror(cause));
        return refuse_launch(ECHILD);
    }
    trace("started %s in %s", program.get(), run_directory.path());
    return connection;
}

} // namespace sacache
