// Sets up the agent's process, and runs the agent in it.
#include "agent/agent.hpp"

#include "agent/core/log.hpp"
#include "agent/host.hpp"
#include "base/poll.hpp"
#include "client/agent_launcher.hpp"

#include <csignal>
#include <filesystem>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sysexits.h>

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

// Tells each client that waits why no agent is coming. It also empties the queue of a systemd socket, which would
// otherwise start the service again and again.
void refuse_waiting_clients(int listening_socket, const std::string& cause)
{
    const Millis deadline = precise_now() + 1'000;
    while (const Fd client{accept4(listening_socket, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
        // The cause may quote a config file that not everybody can read.
        const auto peer = Peer::of(client.get());
        const bool may_know = cause == no_port_message || (peer && peer->is_privileged());
        const std::string text = std::string(start_failure_prefix) + (may_know ? cause : "its log says why");
        Message refusal{MessageType::refused, 0, {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()}};

        // The client would miss the refusal if its request could not be sent, or were left unread.
        poll_until({{client.get(), POLLIN, 0}, deadline});
        send_message(client.get(), refusal);
        shutdown(client.get(), SHUT_RD);
        for (char unwanted = 0; recv(client.get(), &unwanted, 1, 0) > 0;) {
        }
        if (precise_now() >= deadline)
            return;
    }
}

void serve(const AgentOptions& options, ServiceManager& manager)
{
    RunDirLock run_dir_lock(options.self_started);
    if (options.self_started)
        enter_run_directory(run_dir_lock);
    std::optional<Host> host;
    try {
        host.emplace(options, run_dir_lock, manager);
    } catch (const std::exception& error) {
        refuse_waiting_clients(run_dir_lock.listening_socket(), error.what());
        throw;
    }
    host->run();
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

    ServiceManager manager(options.self_started);
    int status = EXIT_SUCCESS;
    try {
        if (options.self_started) {
            close_inherited_descriptors();
            use_all_processors();
        }
        AgentOptions resolved = options;
        if (const std::string file = config_file_name(options.config_path); !file.starts_with('/'))
            resolved.config_path = std::filesystem::absolute(file);
        serve(resolved, manager);
    } catch (const std::exception& error) {
        log_error("{}", error.what());
        manager.set_status(error.what());
        // The unit does not restart on EX_CONFIG, since the same file would fail again.
        status = manager.is_present() && dynamic_cast<const InputError*>(&error) ? EX_CONFIG : EXIT_FAILURE;
    }
    // A preloaded library's exit handler must not keep a stopped agent alive.
    constexpr unsigned seconds_to_exit = 5;
    alarm(seconds_to_exit);
    return status;
}

} // namespace sacache
