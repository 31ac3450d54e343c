// differential-player SEED SEAT FROM FRONT_END: makes that seat's requests from that millisecond on, each at its time
// whether or not earlier lookups have been answered, and records the outcomes. Prints "ready", and runs until killed.
#include "integration/chaos/differential/results.hpp"
#include "integration/chaos/differential/workload.hpp"
#include "support/fake/programs/port.hpp"

#include <dlfcn.h>
#include <iostream>
#include <sacache/sacache.h>
#ifdef HAS_IBACM_RIG
#include "integration/ibacm/callers.hpp"
#endif

// The C API is there only if the library is preloaded, so that one program serves with any sacache and with none.
#define API(name) (reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name)))

namespace sacache::test {
namespace {

using State = Result::State;

struct Answer {
    size_t index = 0;
    State state = State::failed;
    int error = 0;
    ibv_path_record path{};
    uint16_t mlid = 0;
};

// Each call is made by one thread, and the three threads run at once.
class Caller {
public:
    virtual ~Caller() = default;
    virtual std::optional<Answer> send_lookup(size_t index, const Operation& lookup) = 0;
    virtual Answer next_answer() = 0;
    virtual Answer change_membership(const Operation& change) = 0;
};

class UmadCaller : public Caller {
public:
    std::optional<Answer> send_lookup(size_t index, const Operation& lookup) override
    {
        Request request = lookup.request();
        request.mad.mad_hdr.tid = htobe64(index);
        const int error = lookups_.send(request);
        return error ? std::optional(Answer{index, State::failed, error}) : std::nullopt;
    }
    Answer next_answer() override { return answer_in(lookups_.receive(-1)); }
    Answer change_membership(const Operation& change) override { return answer_in(groups_.ask(change.request())); }

private:
    static Answer answer_in(const Response& response)
    {
        if (response.result < 0)
            throw std::runtime_error("libibumad failed with " + std::to_string(response.result));
        const State state = response.header().status                              ? State::timed_out
                            : response.status() == 0                              ? State::succeeded
                            : response.status() == UMAD_STATUS_BUSY               ? State::busy
                            : response.status() == UMAD_SA_STATUS_NO_RECORDS << 8 ? State::no_path
                                                                                  : State::refused;
        return {response.tid(), state, response.status(), response.path(), be16toh(response.member().mlid)};
    }

    SaPort lookups_, groups_;
};

class ApiCaller : public Caller {
public:
    ApiCaller() { or_throw(API(sacache_open)(nullptr, &port_), "sacache_open"); }

    std::optional<Answer> send_lookup(size_t index, const Operation& lookup) override
    {
        Request request = lookup.request();
        const sacache_query query{sizeof query,
                                  be64toh(request.mad.comp_mask),
                                  request.path(),
                                  SACACHE_CACHED,
                                  0,
                                  static_cast<unsigned>(lookup.budget().count())};
        ibv_path_record path{};
        const int result = API(sacache_submit)(port_, &query, reinterpret_cast<void*>(index), &path);
        return result == SACACHE_PENDING ? std::nullopt : std::optional(Answer{index, state_of(result), result, path});
    }

    Answer next_answer() override
    {
        sacache_event event{sizeof event};
        for (pollfd watched{API(sacache_get_fd)(port_), POLLIN}; API(sacache_get_event)(port_, &event) != 0;)
            poll(&watched, 1, -1);
        return {reinterpret_cast<size_t>(event.context), state_of(event.result), event.result, event.path};
    }

    Answer change_membership(const Operation& change) override
    {
        Request request = change.request();
        const sacache_membership membership{sizeof membership, be64toh(request.mad.comp_mask), request.member(),
                                            static_cast<unsigned>(change.budget().count())};
        umad_sa_mcmember_record granted{};
        const int result = change.kind == Operation::Kind::join ? API(sacache_join)(port_, &membership, &granted)
                                                                : API(sacache_leave)(port_, &membership);
        return {.state = state_of(result), .error = result, .mlid = be16toh(granted.mlid)};
    }

private:
    static State state_of(int result)
    {
        return result >= 0            ? State::succeeded
               : result == -ENXIO     ? State::no_path
               : result == -EREMOTEIO ? State::refused
               : result == -EBUSY     ? State::busy
               : result == -ETIMEDOUT ? State::timed_out
                                      : State::failed;
    }

    sacache_port* port_ = nullptr;
};

#ifdef HAS_IBACM_RIG
class IbacmCaller : public Caller {
public:
    std::optional<Answer> send_lookup(size_t index, const Operation& lookup) override
    {
        AcmRequest request = by_gid(rig_host(lookup.target).gid());
        request[0].info.path.service_id = htobe64(lookup.service_id);
        // The client numbers its requests from 1.
        indexes_.at(++sent_) = index;
        client_.send(request);
        return {};
    }

    Answer next_answer() override
    {
        const AcmReply reply = client_.receive(24h).value();
        const State state = reply.status == ACM_STATUS_SUCCESS     ? State::succeeded
                            : reply.status == ACM_STATUS_ENODATA   ? State::no_path
                            : reply.status == ACM_STATUS_ETIMEDOUT ? State::timed_out
                                                                   : State::failed;
        return {indexes_.at(reply.tid), state, reply.status, reply.path};
    }

    Answer change_membership(const Operation&) override { throw std::logic_error("ibacm has no joins"); }

private:
    AcmClient client_;
    std::array<std::atomic<size_t>, Results::capacity> indexes_;
    size_t sent_ = 0;
};
#endif

std::unique_ptr<Caller> caller_for(const std::string& front_end)
{
#ifdef HAS_IBACM_RIG
    if (front_end == name_of(FrontEnd::ibacm))
        return std::make_unique<IbacmCaller>();
#endif
    if (front_end == name_of(FrontEnd::api))
        return std::make_unique<ApiCaller>();
    return std::make_unique<UmadCaller>();
}

class Player {
public:
    Player(unsigned seed, int seat, Duration from, const std::string& front_end)
        : workload_(seed), seat_(seat), from_(from), caller_(caller_for(front_end))
    {
    }

    [[noreturn]] void run()
    {
        std::cout << "ready" << std::endl;
        if (!eventually([&] { return results_.start.load() != Clock::time_point(); }))
            throw std::runtime_error("the round did not start");
        std::thread(&Player::play, this, true).detach();
        std::thread(&Player::play, this, false).detach();
        for (;;)
            record(caller_->next_answer());
    }

private:
    void play(bool lookups)
    {
        for (size_t index = 0; index < workload_.operations.size(); ++index) {
            const Operation& operation = workload_.operations[index];
            if (operation.seat != seat_ || operation.at < from_ ||
                lookups != (operation.kind == Operation::Kind::lookup))
                continue;
            std::this_thread::sleep_until(results_.start.load() + operation.at);
            if (!lookups)
                change_membership(index, operation);
            else if (const auto answer = (begin(index), caller_->send_lookup(index, operation)))
                record(*answer);
        }
        ++board_.seat.at(seat_).finished_threads;
    }

    void change_membership(size_t index, const Operation& change)
    {
        auto& held = board_.seat.at(seat_).held.at(change.target);
        const bool is_join = change.kind == Operation::Kind::join;
        // Its join failed, or was an earlier program's.
        if (!is_join && !(held & change.join_state))
            return;
        if (!is_join)
            held &= ~change.join_state;
        begin(index);
        Answer answer = caller_->change_membership(change);
        answer.index = index;
        if (is_join && answer.state == State::succeeded)
            held |= change.join_state;
        record(answer);
    }

    void begin(size_t index)
    {
        results_.of.at(index).sent = results_.now();
        results_.of.at(index).state = State::pending;
    }

    void record(const Answer& answer)
    {
        Result& result = results_.of.at(answer.index);
        if (result.state != State::pending)
            throw std::runtime_error("an answer that nobody waits for: " +
                                     workload_.operations.at(answer.index).text());
        result.done = results_.now();
        result.error = answer.error;
        result.path = answer.path;
        result.mlid = answer.mlid;
        result.state = answer.state;
    }

    const Workload workload_;
    int seat_;
    Duration from_;
    std::unique_ptr<Caller> caller_;
    Board& board_ = Board::map(".");
    Results& results_ = Results::map(".");
};

} // namespace
} // namespace sacache::test

int main(int argc, char** argv) // NOLINT(bugprone-exception-escape): an abort is how the test learns of it.
{
    using namespace sacache::test;
    const std::vector<std::string> arguments(argv, argv + argc);
    Player(std::stoul(arguments.at(1)), std::stoi(arguments.at(2)), Duration(std::stoi(arguments.at(3))),
           arguments.at(4))
        .run();
}
