// differential SEED ROUNDS: plays the workload of each seed from SEED on, on two hosts at once: one with sacache and
// one without. It fails if sacache adds load, fails a request, evicts a member or gives an answer that is not the SA's.
#include "integration/chaos/differential/judge.hpp"

#include <iostream>
#ifdef HAS_IBACM_RIG
#include "integration/ibacm/namespaces.hpp"
#endif

namespace sacache::test {
namespace {

class Round {
public:
    Round(const Workload& workload, unsigned seed, Cache cache)
        : workload_(workload), wire_(workload, seed, Cache::none), cached_(workload, seed, cache)
    {
        for (const Phase& phase : workload.phases)
            if (phase.restarts)
                on_both(phase.from, [](TestedHost& host) { host.restart_sa(); });
        for (const Event& event : workload.events) {
            if (event.kind == Event::Kind::kill) {
                on_both(event.at, [event](TestedHost& host) { host.kill(event.seat, event.at); });
                continue;
            }
            on_both(event.at, [](TestedHost& host) { host.signal_agent(SIGSTOP); });
            on_both(event.at + event.length, [](TestedHost& host) { host.signal_agent(SIGCONT); });
        }
    }

    Verdict play()
    {
        constexpr Duration tick = 10ms, time_to_wake = 100ms;
        const auto start = Clock::now() + time_to_wake;
        const auto now = [&] { return std::chrono::floor<Duration>(Clock::now() - start); };
        wire_.start(start);
        cached_.start(start);
        cached_.take_agent_wait();
        std::vector<Stall> stalls;
        for (Duration last = now(); !is_over(last); std::this_thread::sleep_for(tick)) {
            for (; !actions_.empty() && actions_.begin()->first <= now(); actions_.erase(actions_.begin()))
                actions_.begin()->second();
            wire_.check();
            cached_.check();
            if (now() - last > 4 * tick)
                stalls.push_back({last + tick, now()});
            last = now();
            if (const Duration wait = cached_.take_agent_wait(); wait > 0ms)
                stalls.push_back({last - wait, last});
        }
        return judge(workload_, wire_, cached_, stalls);
    }

private:
    template <typename Action>
    void on_both(Duration at, Action action)
    {
        actions_.emplace(at, [this, action] {
            action(wire_);
            action(cached_);
        });
    }

    bool is_over(Duration now) const
    {
        return now > workload_.length() + wait_limit / 2 ||
               (now > workload_.length() && actions_.empty() && wire_.is_finished() && cached_.is_finished());
    }

    const Workload& workload_;
    TestedHost wire_, cached_;
    std::multimap<Duration, std::function<void()>> actions_;
};

void describe(unsigned seed, const Workload& workload)
{
    std::cout << "seed " << seed << (workload.has_flow_control ? ", with" : ", without") << " flow control\n";
    for (const Phase& phase : workload.phases)
        std::cout << "  " << phase.from.count() << " ms: the SA is " << phase.sa << "; " << phase.programs << '\n';
    for (const Event& event : workload.events)
        std::cout << "  " << event.at.count() << " ms: "
                  << (event.kind == Event::Kind::kill
                          ? "seat " + std::to_string(event.seat) + " is killed"
                          : "the agent stops for " + std::to_string(event.length.count()) + " ms")
                  << '\n';
    std::cout.flush();
}

void print(const std::string& kind, const std::vector<std::string>& violations)
{
    constexpr size_t shown = 3;
    for (size_t index = 0; index < std::min(shown, violations.size()); ++index)
        std::cout << "  " << kind << ": " << violations[index] << '\n';
    if (violations.size() > shown)
        std::cout << "  " << kind << ": " << violations.size() - shown << " more\n";
}

Verdict play(const Workload& workload, unsigned seed, Cache cache)
{
    Verdict verdict = Round(workload, seed, cache).play();
    std::cout << "  " << workload.operations.size() << " requests, " << verdict.judged << " had to succeed, "
              << verdict.compared << " answers compared; load " << verdict.cached_load << ", on the wire "
              << verdict.wire_load << '\n';
    print("LOAD", verdict.load);
    print("SUCCESS", verdict.success);
    print("MEMBERSHIP", verdict.membership);
    print("ANSWER", verdict.answers);
    std::cout.flush();
    return verdict;
}

// A violation that a busy machine could cause counts only if it comes in each of three plays.
bool holds(const Workload& workload, unsigned seed, Cache cache, size_t& judged)
{
    bool too_much_load = true, failed_requests = true;
    for (int plays = 0; plays < 3; ++plays) {
        const Verdict verdict = play(workload, seed, cache);
        judged += verdict.judged;
        if (!verdict.membership.empty() || !verdict.answers.empty())
            return false;
        too_much_load &= !verdict.load.empty();
        failed_requests &= !verdict.success.empty();
        if (!too_much_load && !failed_requests)
            return true;
    }
    return false;
}

Cache available_front_ends()
{
#ifdef HAS_IBACM_RIG
    const auto obstacle = enter_private_namespaces();
#else
    const std::optional<std::string> obstacle = "the build has no ibacm";
#endif
    if (obstacle)
        std::cout << "The preload takes ibacm's seat: " << *obstacle << '\n';
    return obstacle ? Cache::without_ibacm : Cache::with_ibacm;
}

} // namespace
} // namespace sacache::test

int main(int argc, char** argv)
try {
    using namespace sacache::test;
    const std::vector<std::string> arguments(argv, argv + argc);
    const unsigned first = std::stoul(arguments.at(1));
    const unsigned rounds = std::stoul(arguments.at(2));
    const Cache cache = available_front_ends();
    std::string failed;
    size_t judged = 0;
    for (unsigned seed = first; seed < first + rounds; ++seed) {
        const Workload workload(seed);
        describe(seed, workload);
        if (!holds(workload, seed, cache, judged))
            failed += " " + std::to_string(seed);
    }
    if (!failed.empty())
        throw std::runtime_error("worse than the wire with the seeds" + failed);
    std::cout << rounds << " rounds, " << judged << " requests that had to succeed: never worse than the wire\n";
} catch (const std::exception& error) {
    std::cout << "FAILED: " << error.what() << '\n';
    return 1;
}
