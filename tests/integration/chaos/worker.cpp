// chaos-worker SEAT SEED: a plain libibumad program that looks up, joins and leaves at random until it is killed.
// It checks every answer, and exits with a message at the first that is wrong or missing.
#include "integration/chaos/board.hpp"
#include "support/fake/programs/port.hpp"

#include <iostream>
#include <map>
#include <random>

namespace sacache::test {
namespace {

class Worker {
public:
    Worker(int seat, unsigned seed)
        : board_(Board::map(".")), seat_(board_.seat.at(seat)), may_join_(seat != Board::veteran), random_(seed),
          polled_fd_(seat % 2 ? umad_get_fd(port_.id()) : -1)
    {
    }

    void step()
    {
        look_up(1 + below(8));
        const int freeze = board_.freeze;
        seat_.frozen = freeze;
        if (may_join_ && !freeze && below(4) == 0)
            join_or_leave(below(Board::groups));
        check_membership(below(Board::groups));
        std::this_thread::sleep_for(below(4000) * 1us);
    }

private:
    int below(int limit) { return static_cast<int>(random_() % limit); }

    [[noreturn]] static void fail(const std::string& what, const Response& response)
    {
        throw std::runtime_error(what + ": " + response.content());
    }

    // The tries are short, since a restarting SA loses requests, and many, so that a timeout is always a fault.
    void send(Request request) const
    {
        request.timeout_ms = 1000;
        request.retries = 30;
        if (const int error = port_.send(request))
            fail("a send failed", {error});
    }

    Response receive()
    {
        pollfd watched{polled_fd_, POLLIN};
        if (polled_fd_ >= 0)
            TEMP_FAILURE_RETRY(poll(&watched, 1, -1));
        auto response = port_.receive(polled_fd_ >= 0 ? 0 : -1);
        if (response.result < 0 || response.header().status != 0)
            fail("no answer", response);
        ++seat_.answers;
        return response;
    }

    Response ask(const Request& request)
    {
        send(request);
        auto response = receive();
        if (response.tid() != request.tid())
            fail("an answer to another request", response);
        return response;
    }

    void look_up(int count)
    {
        std::map<uint32_t, Destination> waiting;
        while (count-- > 0) {
            // Most go to a few peers, so that there are hits and merged misses.
            const auto peer = rig_host(below(below(4) ? 32 : Board::hosts));
            const uint8_t method = below(4) ? +UMAD_METHOD_GET : +UMAD_SA_METHOD_GET_TABLE;
            auto request = below(2) ? path_by_gid(port_.self().gid(), peer.gid(), method)
                                    : path_by_lid(port_.self().lid, peer.lid, method);
            if (below(4) == 0)
                request.add_components(path_mask::service_id).path().service_id = htobe64(1 + below(16));
            waiting[request.tid()] = peer;
            send(request);
        }
        while (!waiting.empty()) {
            const auto response = receive();
            const auto asked = waiting.extract(response.tid());
            if (!asked)
                fail("an answer that nobody waits for", response);
            if (!response.ok() || bytes_of(response.path()) != bytes_of(path_between(port_.self(), asked.mapped())))
                fail("a wrong path to LID " + std::to_string(asked.mapped().lid), response);
        }
    }

    void join_or_leave(int group)
    {
        auto& held = seat_.held.at(group);
        // The two kinds that keep a group alive; the others are evicted when the last of these leaves.
        const uint8_t state =
            below(4) ? UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER : UMAD_SA_MCM_JOIN_STATE_SEND_ONLY_FULL_MEMBER;
        if (held & state) {
            held &= ~state;
            const bool must_succeed = board_.sa_remembers;
            const auto response = ask(leave_request(test_mgid(group), port_.self().gid(), state));
            if (!response.ok() && must_succeed && board_.sa_remembers)
                fail("a refused leave of group " + std::to_string(group), response);
        } else if (below(4) == 0) {
            auto join = Board::join(group, port_.self().gid(), state);
            const auto response = ask(join);
            if (!response.ok() || response.member().mlid != join.member().mlid ||
                !(response.member().scope_state & state))
                fail("a wrong answer to a join of group " + std::to_string(group), response);
            held |= state;
        }
    }

    void check_membership(int group)
    {
        if (!seat_.held.at(group) || !board_.sa_remembers)
            return;
        const auto response = ask(membership_query(test_mgid(group), port_.self().gid()));
        if (!response.ok() && board_.sa_remembers)
            fail("group " + std::to_string(group) + " was lost", response);
    }

    const SaPort port_;
    Board& board_;
    Board::Seat& seat_;
    bool may_join_;
    std::mt19937 random_;
    int polled_fd_;
};

} // namespace
} // namespace sacache::test

int main(int argc, char** argv)
try {
    const std::vector<std::string> arguments(argv, argv + argc);
    for (sacache::test::Worker worker(std::stoi(arguments.at(1)), std::stoul(arguments.at(2)));;)
        worker.step();
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
