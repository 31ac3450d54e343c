// chaos SEED SIGNALS: kills and stops clients and the agent under load, restarts the SA and damages the run directory,
// until it has sent that many signals. The seed fixes what is done; when it lands is up to the scheduler.
#include "agent/groups/journal.hpp"
#include "integration/chaos/board.hpp"
#include "integration/chaos/damage.hpp"
#include "support/fake/fake_fabric.hpp"
#include "support/fake/footprint.hpp"

#include <bit>
#include <functional>
#include <iostream>

namespace sacache::test {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool memory_is_telling = false; // Sanitizers keep what is freed.
#else
constexpr bool memory_is_telling = true;
#endif

constexpr int signals_per_round = 25;

class Chaos {
public:
    Chaos(unsigned seed, bool can_mount)
        : random_(seed), rig_({.hosts = Board::hosts}), damage_(rig_.run_directory(), can_mount),
          board_(Board::map(rig_.directory()))
    {
        // Small and short-lived, so that eviction, expiry, misses and replicas go on throughout.
        rig_.configure("capacity = 256\nmax_age = \"2s\"\naudit_interval = \"1s\"\nreplicas = 2\n");
        board_.sa_remembers = true;
        for (int seat = 0; seat < Board::seats; ++seat)
            start_worker(seat);
        settle();
    }

    void run(int signals)
    {
        const std::array rounds{std::pair{"clients", &Chaos::client_round}, std::pair{"agent", &Chaos::agent_round},
                                std::pair{"SA restarts", &Chaos::sa_round},
                                std::pair{"run directory", &Chaos::directory_round}};
        for (size_t round = 0; signals_ < signals; ++round) {
            const auto& [name, play] = rounds[round % rounds.size()];
            std::cout << "round " << round + 1 << ", " << name << ": " << std::flush;
            (this->*play)();
            settle();
            const auto veteran = Footprint::of(workers_[Board::veteran]->pid());
            std::cout << "settled; oldest client " << veteran.text() << std::endl;
            // By then it has used all that it ever needs at one time.
            if (round == 1)
                veteran_ = veteran;
            if (round > 1)
                check_growth("the oldest client", workers_[Board::veteran]->pid(), veteran_);
        }
        for (const auto& [event, count] : events_)
            std::cout << count << " times " << event << '\n';
        std::cout << signals_ << " kills and stops, " << answers()
                  << " answers: none wrong, no hang, no group lost or leaked, no growth\n";
    }

private:
    int below(int limit) { return static_cast<int>(random_() % limit); }

    // One agent sees clients come and go, and must end as large as it began.
    void client_round()
    {
        // It keeps a file open for each holder, so it is measured when it has them all.
        for (int seat = 1; seat < Board::seats; ++seat)
            await(
                [&] { return std::ranges::any_of(board_.seat[seat].held, [](const auto& held) { return held != 0; }); },
                [&] { return "client " + std::to_string(seat) + " joins nothing"; });
        const pid_t agent = rig_.agent_pid();
        const auto before = Footprint::of(agent);
        send_signals([&] { below(3) ? kill_worker() : stop_worker(); });
        settle();
        if (rig_.agent_pid() != agent)
            throw std::runtime_error("the agent did not survive its clients");
        check_growth("the agent", agent, before);
    }

    void agent_round()
    {
        send_signals([&] { strike_anyone(); });
    }

    void sa_round()
    {
        board_.sa_remembers = false;
        send_signals([&] {
            strike_anyone();
            if (below(8) == 0)
                restart_sa();
        });
        restart_sa();
    }

    // Who holds what is kept in the directory, so here the holders live and keep still, and must keep their groups.
    void directory_round()
    {
        freeze();
        int turn = 0;
        send_signals([&] {
            const std::array<std::function<std::string()>, 4> damages{
                [&] { return damage_.flip_bytes(random_); }, [&] { return damage_.overwrite(random_); },
                [&] { return damage_.remove(); }, [&] { return damage_.fill(); }};
            damage_.make_room();
            ++events_["run directory " + damages[turn++ % damages.size()]()];
            pass_time(Duration(below(300)));
            below(3) ? stop_worker() : strike_agent();
        });
        damage_.make_room();
        settle();
        begin_afresh();
    }

    void send_signals(const std::function<void()>& strike)
    {
        for (const int end = signals_ + signals_per_round; signals_ < end;) {
            strike();
            pass_time(Duration(below(60)));
        }
    }

    void strike_anyone()
    {
        const int choice = below(4);
        choice == 0 ? strike_agent() : choice == 1 ? stop_worker() : kill_worker();
    }

    void start_worker(int seat)
    {
        workers_[seat].reset();
        board_.seat[seat].frozen = 0;
        for (auto& held : board_.seat[seat].held)
            held = 0;
        workers_[seat].emplace(rig_.cached(
            {build_path("tests/integration/chaos/chaos-worker"), std::to_string(seat), std::to_string(random_())}));
    }

    void kill_worker()
    {
        const int seat = 1 + below(Board::seats - 1);
        check_workers();
        stopped_.erase(workers_[seat]->pid());
        start_worker(seat);
        count_signal("SIGKILL to a client");
    }

    void stop_worker()
    {
        stop(workers_[below(Board::seats)]->pid(), Duration(below(300)));
        count_signal("SIGSTOP to a client");
    }

    void strike_agent()
    {
        const bool fatal = below(2);
        // Now and then for longer than its heartbeat may be missed.
        const Duration pause = below(6) ? Duration(below(500)) : 3500ms;
        const pid_t agent = rig_.agent_pid();
        if (!agent)
            return;
        if (fatal) {
            stopped_.erase(agent);
            kill_descendant(agent);
        } else {
            stop(agent, pause);
        }
        count_signal(fatal ? "SIGKILL to the agent" : "SIGSTOP to the agent");
    }

    void restart_sa()
    {
        rig_.gate().set_fault({.silent = true});
        rig_.with_sa([](ModelSa& sa) { sa.restart(); });
        pass_time(Duration(below(100)));
        rig_.gate().set_fault({});
        ++events_["SA restarted"];
    }

    // Only for our own children, whose pids are not reused until we collect them.
    void stop(pid_t pid, Duration pause)
    {
        kill(pid, SIGSTOP);
        stopped_[pid] = Clock::now() + pause;
    }

    void count_signal(const std::string& event)
    {
        ++signals_;
        ++events_[event];
    }

    void pass_time(Duration time)
    {
        std::ignore = throughout(time, [&] { return tend(), true; });
    }

    void tend()
    {
        std::erase_if(stopped_,
                      [](auto entry) { return entry.second <= Clock::now() && kill(entry.first, SIGCONT) <= 0; });
        check_workers();
    }

    void check_workers()
    {
        for (auto& worker : workers_)
            if (!worker->running() || !worker->errors().empty())
                throw std::runtime_error("a client ended with status " + std::to_string(worker->kill()) + ": " +
                                         worker->errors());
    }

    void await(const std::function<bool()>& condition, const std::function<std::string()>& complaint)
    {
        if (!eventually([&] { return tend(), condition(); }))
            throw std::runtime_error(complaint() + "\n" + rig_.sacache({"status"}).out + rig_.sacache({"groups"}).out);
    }

    // A worker that takes note of a new value has finished whatever it was doing, so this also finds any hang.
    void freeze()
    {
        board_.freeze = ++freezes_;
        for (int seat = 0; seat < Board::seats; ++seat)
            await([&] { return board_.seat[seat].frozen == freezes_; },
                  [&] { return "client " + std::to_string(seat) + " hangs"; });
    }

    // Empty if the SA has what the living hold, and no more than the agent means to keep.
    std::string group_differences()
    {
        const Fd directory(open(rig_.run_directory().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        const auto recorded = read_journal(directory.get(), Guid{rig_host(0).guid}).state.groups;
        std::string differences;
        for (int group = 0; group < Board::groups; ++group) {
            int held = 0;
            for (const auto& seat : board_.seat)
                held |= seat.held[group];
            const int at_sa = rig_.with_sa([&](ModelSa& sa) { return sa.join_state(test_mgid(group), 0); });
            const auto found = recorded.find(std::bit_cast<Gid>(test_mgid(group)));
            const bool is_shared = found != recorded.end() && found->second.shared != GroupSharing::none;
            const int may_keep = is_shared ? at_sa : held ? at_sa & UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER : 0;
            // Or the group would stay shared for the rest of the run.
            if (is_shared && at_sa && !held) {
                rig_.ask_sa(leave_request(test_mgid(group), rig_host(0).gid(), at_sa));
                ++events_["shared group left by hand"];
            }
            if (at_sa != (held | may_keep))
                differences += "group " + gid_text(test_mgid(group)) + (held & ~at_sa ? " is lost" : " is leaked") +
                               ": held " + std::to_string(held) + ", at the SA " + std::to_string(at_sa) + "\n";
        }
        return differences;
    }

    void settle()
    {
        freeze();
        await([&] { return stopped_.empty() && rig_.sacache({"status"}).status == 0; },
              [] { return "no agent came back"; });
        await([&] { return agents_in(rig_.directory()).size() == 1; },
              [] { return "an agent stays beside its successor"; });
        await([&] { return group_differences().empty(); }, [&] { return group_differences(); });
        await_hits();
        board_.sa_remembers = true;
        board_.freeze = 0;
    }

    // Without a cache, answers could outnumber the SA's requests only by those in flight at the start.
    void await_hits()
    {
        constexpr uint64_t more_than_in_flight = 200;
        rig_.gate().take_traffic();
        const auto before = answers();
        await(
            [&] {
                const auto answered = answers() - before;
                const auto traffic = rig_.gate().traffic();
                return answered > traffic.paths() + traffic.others + more_than_in_flight;
            },
            [] { return "the cache does not answer any more"; });
    }

    // The agent has rightly forgotten holders that were known only from the damaged directory.
    void begin_afresh()
    {
        freeze();
        board_.sa_remembers = false;
        for (int seat = 1; seat < Board::seats; ++seat)
            start_worker(seat);
        rig_.with_sa([](ModelSa& sa) { sa.restart(); });
    }

    void check_growth(const std::string& name, pid_t pid, const Footprint& before)
    {
        await(
            [&] {
                const auto now = Footprint::of(pid);
                return now.fds <= before.fds + 2 &&
                       (!memory_is_telling ||
                        (now.mappings <= before.mappings + 8 && now.private_kib <= before.private_kib + 1024));
            },
            [&] { return name + " grew from " + before.text() + " to " + Footprint::of(pid).text(); });
    }

    uint64_t answers() const
    {
        uint64_t sum = 0;
        for (const auto& seat : board_.seat)
            sum += seat.answers;
        return sum;
    }

    std::mt19937 random_;
    FakeFabric rig_;
    RunDirectoryDamage damage_;
    Board& board_;
    std::array<std::optional<Process>, Board::seats> workers_;
    std::map<pid_t, Clock::time_point> stopped_;
    std::map<std::string, int> events_;
    Footprint veteran_;
    int signals_ = 0;
    int freezes_ = 0;
};

} // namespace
} // namespace sacache::test

int main(int argc, char** argv)
try {
    using namespace sacache::test;
    const std::vector<std::string> arguments(argv, argv + argc);
    const bool can_mount = enter_mount_namespace();
    std::cout << "seed " << arguments.at(1) << std::endl;
    Chaos(std::stoul(arguments.at(1)), can_mount).run(std::stoi(arguments.at(2)));
} catch (const std::exception& error) {
    std::cout << "FAILED: " << error.what() << '\n';
    return 1;
}
