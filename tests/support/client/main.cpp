// The client's loop, and its commands about the process:
//
//   in-child COMMAND; ...        a forked child runs these and prints their replies; the reply is its wait status
//   fork-sleeper                 the pid of a forked child that sleeps
//   daemonize                    goes on in a forked child, while the parent exits
//   become UID | become-subreaper
//   has-children                 that wait() would wait for
//   begin COMMAND | finish       runs the command in another thread, and collects its reply
#include "support/client/commands.hpp"

#include <iostream>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace sacache::test {
namespace {

std::map<std::string, Handler>& all_handlers()
{
    static std::map<std::string, Handler> handlers;
    return handlers;
}

std::string obey(const std::string& line)
{
    std::istringstream words(line);
    const auto handler = all_handlers().find(next_word<std::string>(words));
    if (handler == all_handlers().end())
        throw std::runtime_error("unknown command: " + line);
    return handler->second(words);
}

// Children end with _exit, because ibsim's exit handler would disconnect the parent.
std::string obey_in_child(std::istream& words)
{
    const pid_t child = fork();
    if (child == 0) {
        for (std::string line; std::getline(words, line, ';');)
            std::cout << obey(line) << std::endl;
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return std::to_string(status);
}

std::string fork_sleeper(std::istream&)
{
    const pid_t child = fork();
    if (child == 0) {
        for (const int fd : {STDIN_FILENO, STDOUT_FILENO})
            close(fd);
        pause();
        _exit(0);
    }
    return std::to_string(child);
}

std::string daemonize(std::istream&)
{
    if (fork() > 0)
        _exit(0);
    return "";
}

std::thread background;
std::string background_reply;

std::string begin(std::istream& words)
{
    std::string line;
    std::getline(words, line);
    background = std::thread([line] { background_reply = obey(line); });
    return "0";
}

std::string finish(std::istream&)
{
    background.join();
    return background_reply;
}

const Commands commands{
    {"in-child", obey_in_child},
    {"fork-sleeper", fork_sleeper},
    {"daemonize", daemonize},
    {"become", [](std::istream& words) { return std::to_string(setuid(read_one<uid_t>(words))); }},
    {"become-subreaper", [](std::istream&) { return std::to_string(prctl(PR_SET_CHILD_SUBREAPER, 1)); }},
    {"has-children", [](std::istream&) { return std::to_string(waitpid(-1, nullptr, WNOHANG) >= 0); }},
    {"begin", begin},
    {"finish", finish},
};

} // namespace

Commands::Commands(std::initializer_list<std::pair<const std::string, Handler>> handlers)
{
    all_handlers().insert(handlers);
}

} // namespace sacache::test

int main() // NOLINT(bugprone-exception-escape): an abort is how a test learns of it.
{
    for (std::string line; std::getline(std::cin, line);)
        std::cout << sacache::test::obey(line) << std::endl;
}
