#pragma once

#include "support/process.hpp"
#include "support/sa_messages.hpp"

namespace sacache::test {

// How a program waits for its response. Without the preload, select and epoll cannot work on ibsim.
struct Waiting {
    std::string call = "umad_recv"; // Or umad_poll, poll, select, epoll.
    bool in_other_thread = false;   // Which is already blocked when the request is sent.
};

// The remote control of programs/umad_client.cpp, a plain libibumad program. Its port is open from the start.
class Client {
public:
    // The command gives the environment, and any arguments that go before the program (such as `sacache run --`).
    explicit Client(Command command);
    Client(Client&&) noexcept = default;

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
    // Any other of the program's commands; returns its reply.
    std::string tell(const std::string& command);

    // Lets it return from main.
    Outcome exit() { return process_.finish(); }
    void kill() { process_.kill(); }
    pid_t pid() const { return process_.pid(); }
    Process& process() { return process_; }

private:
    void expect_success(const std::string& command);

    Process process_;
    size_t being_timed_ = 0;
};

} // namespace sacache::test
