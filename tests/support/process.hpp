#pragma once

#include "support/wait.hpp"

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <sys/types.h>
#include <vector>

namespace sacache::test {

using Arguments = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

struct Command {
    Arguments arguments;
    // Added to our own environment, less whatever in it configures sacache or ibsim.
    Environment environment = {};
    std::string directory = {};
    // Use our own stdin, stdout and stderr instead of capturing them.
    bool interactive = false;

    Command with(const std::string& name, const std::string& value) const;
};

struct Outcome {
    int status = 0; // The exit code, or 128 + the signal.
    std::string out;
    std::string err;
};

// A child process. It is killed at the end of the scope, and by the kernel if the thread that started it ends.
// Every wait throws when its limit passes, with the child's stderr in the message.
class Process {
public:
    explicit Process(const Command& command);
    Process(Process&& other) noexcept;
    Process& operator=(Process&&) = delete;
    ~Process();

    pid_t pid() const { return pid_; }
    bool running();

    void write(const std::string& text);
    void write_line(const std::string& line) { write(line + "\n"); }
    // The output up to the marker, which is consumed but not returned.
    std::string read_until(const std::string& marker, Duration limit = wait_limit);
    std::string read_line(Duration limit = wait_limit) { return read_until("\n", limit); }
    // All that it has written to stderr so far.
    std::string errors() const;

    // After SIGSTOP it waits until every thread stands still, since until then one of them can still answer.
    void signal(int number);
    // Returns the exit code, or 128 + the signal.
    int wait(Duration limit = wait_limit);
    // Sends the signal and waits for the end.
    int kill(int number = SIGKILL);
    // Closes its stdin, reads the rest of its output and waits for the end.
    Outcome finish(Duration limit = wait_limit);

private:
    bool read_more(Clock::time_point deadline);
    [[noreturn]] void fail(const std::string& what) const;

    std::string name_;
    pid_t pid_ = -1;
    int in_ = -1;
    int out_ = -1;
    int err_ = -1;
    std::string unread_;
    std::optional<int> status_;
};

Outcome run(const Command& command, Duration limit = wait_limit);

// False for a zombie too.
bool alive(pid_t pid);
// Our living children that work in or below the directory. Once a Fabric exists, orphaned descendants are among them.
std::vector<pid_t> children_in(const std::string& directory);
// Those that are agents. One whose run directory was deleted lives beside its successor until it notices.
std::vector<pid_t> agents_in(const std::string& directory);
// Kills a descendant that no Process owns, such as an agent that started itself, and waits for its end.
void kill_descendant(pid_t pid);

} // namespace sacache::test
