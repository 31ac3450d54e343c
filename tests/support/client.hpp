#pragma once

#include "support/process.hpp"
#include "support/sa_messages.hpp"

namespace sacache::test {

// How a program waits for its response. Without the preload, select and epoll cannot work on ibsim.
struct Waiting {
    std::string call = "umad_recv"; // Or umad_poll, poll, select, epoll.
    bool in_other_thread = false;   // Which is already blocked when the request is sent.
};

// Starts a build of the client in support/client, and talks to it.
class RemoteControl {
public:
    // The command gives the environment, and any arguments that go before the program (such as `sacache run --`).
    RemoteControl(Command command, const std::string& program);

    // Returns the reply to any of the program's commands.
    std::string tell(const std::string& command);

    // Lets it return from main.
    Outcome exit() { return process_.finish(); }
    void kill() { process_.kill(); }
    pid_t pid() const { return process_.pid(); }
    Process& process() { return process_; }

protected:
    void expect_success(const std::string& command);

private:
    Process process_;
};

// The client as a plain libibumad program. Its port is open from the start.
class Client : public RemoteControl {
public:
    explicit Client(Command command);

    static std::string program();

    void wait_with(const Waiting& waiting);
    Response ask(const Request& request);
    // Returns what umad_send did.
    int send(const Request& request);
    Response receive(Duration timeout = 30s);
    // The JoinState bits that the SA has for a port in a group.
    unsigned join_state(const RawGid& mgid, const RawGid& port);

    // Asks all, one at a time in each thread. Split in two so that several clients can work at once.
    void begin_asking(const std::vector<Request>& requests, int threads = 1);
    // In the order of arrival, which is that of the requests if there is one thread.
    std::vector<Response> responses();
    std::vector<Response> ask_all(const std::vector<Request>& requests, int threads = 1);

    // Like begin_asking, but the program only measures how long it takes. time_taken throws if any request failed.
    void begin_timing(const std::vector<Request>& requests);
    std::chrono::microseconds time_taken();

    // Forks a child that asks on the inherited port and exits.
    Response ask_in_child(const Request& request);
    // Forks a child that sleeps until it is killed.
    pid_t fork_sleeper();
    void open_port();
    void close_port();

protected:
    // Opens the port, and registers nothing.
    Client(Command command, const std::string& program);

private:
    size_t being_timed_ = 0;
};

} // namespace sacache::test
