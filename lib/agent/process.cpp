// Sets up the agent's process, and runs the agent in it.
#include "agent/agent.hpp"

#include "agent/core/log.hpp"
#include "agent/host.hpp"
#include "client/agent_launcher.hpp"

#include <csignal>
#include <filesystem>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>

namespace sacache {
namespace {

void close_inherited_descriptors()
{
    if (syscall(SYS_close_range, inherited_lock_fd + 1, ~0U, 0) == 0)
        return;
    std::vector<int> open;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored))
        open.push_back(std::stoi(entry.path().filename()));
    for (const int fd : open)
        if (fd > inherited_lock_fd)
            Fd(fd).reset();
}

// A rank is often bound to one core, which the agent must not share with it.
void use_all_processors()
{
    cpu_set_t all;
    std::memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    const sched_param ordinary{};
    sched_setscheduler(0, SCHED_OTHER, &ordinary);
}

void raise_limit(int resource)
{
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(resource, &limit);
    }
}

// Before the first umad call, since a transport may keep files in the working directory.
void enter_run_directory(const RunDirLock& run_dir_lock)
{
    constexpr off_t max_log = 1 << 20;
    if (fchdir(run_dir_lock.directory()) != 0)
        throw std::system_error(errno, std::generic_category(), std::string("cannot enter ") + run_dir_lock.path());
    const Fd log(
        openat(run_dir_lock.directory(), "agent.log", O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK, 0600));
    if (log && (lseek(log.get(), 0, SEEK_END) < max_log || ftruncate(log.get(), 0) == 0))
        dup2(log.get(), STDERR_FILENO);
}

} // namespace

int run_agent(const AgentOptions& options)
{
    // The agent may itself run under the preload, and must not be its own client.
    setenv("SACACHE_MODE", "off", 1);
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    umask(022);
    // Left to itself, malloc would keep the memory of every table of the whole fabric that passes through.
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    raise_limit(RLIMIT_NOFILE);
    raise_limit(RLIMIT_FSIZE);

    int status = EXIT_SUCCESS;
    try {
        if (options.self_started) {
            close_inherited_descriptors();
            use_all_processors();
        }
        AgentOptions resolved = options;
        if (const std::string file = config_file_name(options.config_path); !file.starts_with('/'))
            resolved.config_path = std::filesystem::absolute(file);

        RunDirLock run_dir_lock(options.self_started);
        if (options.self_started)
            enter_run_directory(run_dir_lock);
        Host(resolved, run_dir_lock).run();
    } catch (const std::exception& error) {
        log_error("{}", error.what());
        status = EXIT_FAILURE;
    }
    // A preloaded library's exit handler must not keep a stopped agent alive.
    constexpr unsigned seconds_to_exit = 5;
    alarm(seconds_to_exit);
    return status;
}

} // namespace sacache
