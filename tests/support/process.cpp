#include "support/process.hpp"

#include "support/files.hpp"

#include <array>
#include <fcntl.h>
#include <filesystem>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

namespace sacache::test {
namespace {

int checked(int result, const char* call)
{
    if (result < 0)
        throw std::system_error(errno, std::generic_category(), call);
    return result;
}

Arguments environment_for(const Command& command)
{
    Arguments entries;
    for (char** inherited = environ; *inherited; ++inherited) {
        const std::string entry = *inherited;
        const bool ours = entry.starts_with("SACACHE_") || entry.starts_with("IBSIM_") || entry.starts_with("SIM_");
        if (!ours && !command.environment.contains(entry.substr(0, entry.find('='))))
            entries.push_back(entry);
    }
    for (const auto& [name, value] : command.environment)
        entries.push_back(std::string(name).append("=").append(value));
    return entries;
}

std::vector<char*> pointers_to(const Arguments& strings)
{
    std::vector<char*> pointers;
    for (const auto& text : strings)
        pointers.push_back(const_cast<char*>(text.c_str()));
    pointers.push_back(nullptr);
    return pointers;
}

struct ProcessState {
    bool alive = false;
    pid_t parent = 0;
};

ProcessState state_of(pid_t pid)
{
    const auto stat = read_file("/proc/" + std::to_string(pid) + "/stat");
    const auto name_end = stat.rfind(") ");
    if (name_end == std::string::npos)
        return {};
    const char state = stat[name_end + 2];
    return {state != 'Z' && state != 'X', std::stoi(stat.substr(name_end + 4))};
}

} // namespace

Command Command::with(const std::string& name, const std::string& value) const
{
    Command changed = *this;
    changed.environment[name] = value;
    return changed;
}

Process::Process(const Command& command) : name_(command.arguments.at(0))
{
    const auto environment = environment_for(command);
    const auto argv = pointers_to(command.arguments);
    auto envp = pointers_to(environment);

    // stdin is a socket so that writing to a dead child raises no SIGPIPE; stderr is a file so that it never fills.
    std::array<int, 2> input{}, output{};
    checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input.data()), "socketpair");
    checked(pipe2(output.data(), O_CLOEXEC), "pipe");
    err_ = checked(memfd_create("stderr", MFD_CLOEXEC), "memfd_create");
    checked(fcntl(err_, F_SETFL, O_APPEND), "fcntl");

    const pid_t parent = getpid();
    pid_ = checked(fork(), "fork");
    if (pid_ == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (!command.interactive) {
            // A Ctrl-C at the terminal is for the parent, which ends its children in good order.
            setpgid(0, 0);
            dup2(input[0], STDIN_FILENO);
            dup2(output[1], STDOUT_FILENO);
            dup2(err_, STDERR_FILENO);
        }
        ::signal(SIGINT, SIG_DFL);
        environ = envp.data(); // So that the search uses the child's PATH.
        if (getppid() == parent && (command.directory.empty() || chdir(command.directory.c_str()) == 0))
            execvp(argv[0], argv.data());
        perror(argv[0]);
        _exit(127);
    }
    close(input[0]);
    close(output[1]);
    in_ = input[1];
    out_ = output[0];
}

Process::Process(Process&& other) noexcept
    : name_(std::move(other.name_)), pid_(std::exchange(other.pid_, -1)), in_(std::exchange(other.in_, -1)),
      out_(std::exchange(other.out_, -1)), err_(std::exchange(other.err_, -1)), unread_(std::move(other.unread_)),
      status_(other.status_)
{
}

Process::~Process()
{
    if (pid_ < 0)
        return;
    if (!status_) {
        ::kill(pid_, SIGKILL);
        waitpid(pid_, nullptr, 0);
    }
    for (const int fd : {in_, out_, err_})
        close(fd);
}

bool Process::running()
{
    int status = 0;
    if (!status_ && waitpid(pid_, &status, WNOHANG) != 0)
        status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return !status_;
}

void Process::write(const std::string& text)
{
    if (send(in_, text.data(), text.size(), MSG_NOSIGNAL) != static_cast<ssize_t>(text.size()))
        fail("does not take its input");
}

bool Process::read_more(Clock::time_point deadline)
{
    pollfd output{out_, POLLIN, 0};
    const auto left = std::max(std::chrono::ceil<Duration>(deadline - Clock::now()), 0ms);
    if (TEMP_FAILURE_RETRY(poll(&output, 1, static_cast<int>(left.count()))) == 0)
        fail("did not answer in time");
    std::array<char, 16384> chunk;
    const auto size = read(out_, chunk.data(), chunk.size());
    if (size > 0)
        unread_.append(chunk.data(), size);
    return size > 0;
}

std::string Process::read_until(const std::string& marker, Duration limit)
{
    const auto deadline = Clock::now() + limit;
    while (!contains(unread_, marker))
        if (!read_more(deadline))
            fail("ended early with status " + std::to_string(wait()));
    auto text = unread_.substr(0, unread_.find(marker));
    unread_.erase(0, text.size() + marker.size());
    return text;
}

std::string Process::errors() const
{
    return read_file("/proc/self/fd/" + std::to_string(err_));
}

void Process::signal(int number)
{
    if (!running())
        return;
    ::kill(pid_, number);
    siginfo_t state{};
    if (number == SIGSTOP)
        checked(TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &state, WSTOPPED | WEXITED | WNOWAIT)), "waitid");
}

int Process::wait(Duration limit)
{
    if (!eventually([&] { return !running(); }, limit))
        fail("did not end in time");
    return status_.value_or(-1);
}

int Process::kill(int number)
{
    signal(number);
    return wait();
}

Outcome Process::finish(Duration limit)
{
    shutdown(in_, SHUT_WR);
    const auto deadline = Clock::now() + limit;
    while (read_more(deadline)) {
    }
    const int status = wait(limit);
    return {status, std::exchange(unread_, {}), errors()};
}

void Process::fail(const std::string& what) const
{
    throw std::runtime_error(name_ + " " + what + "\nstdout: " + unread_ + "\nstderr: " + errors());
}

Outcome run(const Command& command, Duration limit)
{
    return Process(command).finish(limit);
}

bool alive(pid_t pid)
{
    return state_of(pid).alive;
}

std::vector<pid_t> children_in(const std::string& directory)
{
    std::vector<pid_t> found;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
        const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
        const auto state = state_of(pid);
        if (!state.alive || state.parent != getpid())
            continue;
        std::error_code gone;
        if ((std::filesystem::read_symlink(entry.path() / "cwd", gone).string() + "/").starts_with(directory + "/"))
            found.push_back(pid);
    }
    return found;
}

std::vector<pid_t> agents_in(const std::string& directory)
{
    using namespace std::string_literals;
    auto agents = children_in(directory);
    std::erase_if(agents, [](pid_t pid) {
        return !contains(read_file("/proc/" + std::to_string(pid) + "/cmdline"), "sacache\0agent\0"s);
    });
    return agents;
}

void kill_descendant(pid_t pid)
{
    if (pid <= 0)
        throw std::invalid_argument("there is no such process to kill");
    ::kill(pid, SIGKILL);
    if (waitpid(pid, nullptr, 0) != pid && !eventually([&] { return !alive(pid); }))
        throw std::runtime_error("process " + std::to_string(pid) + " survived SIGKILL");
}

} // namespace sacache::test
