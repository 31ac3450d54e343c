// demo HOSTS [--shell]: what scripts/demo runs. It fails if sacache changes an answer.
#include "integration/demo/published_step.hpp"
#include "integration/demo/screen.hpp"
#include "support/ibsim/fabric.hpp"
#include "support/ibsim/sa_tap.h"

#ifdef HAS_IBACM_RIG
#include "integration/ibacm/daemon.hpp"
#include "integration/ibacm/namespaces.hpp"
#endif

#include <filesystem>
#include <set>

namespace sacache::demo {
namespace {

using namespace test;

constexpr int tool_runs = 10;
// ibsim takes ten processes, and OpenSM and the agent are two of them.
constexpr int job_processes = 8;

std::string gid_pair(int destination)
{
    return gid_text(Fabric::gid(0)) + "-" + gid_text(Fabric::gid(destination));
}

void compare_tool(Fabric& fabric, const std::string& label, const Arguments& tool)
{
    std::set<std::string> outputs;
    const auto cost_of = [&](const Command& command) {
        fabric.traffic().reset();
        const auto begun = Clock::now();
        for (int i = 0; i < tool_runs; ++i) {
            const auto outcome = run(command);
            outputs.insert(outcome.out + outcome.err);
            if (outcome.status != 0 || outputs.size() > 1)
                throw std::runtime_error(label + " failed, or changed its output:\n" + outcome.out + outcome.err);
        }
        return Cost{fabric.traffic().path_queries(), Clock::now() - begun};
    };
    const auto without = cost_of(fabric.host().plain(tool));
    print_costs(label, without, cost_of(fabric.host().cached(tool)));
}

void show_stock_tools(Fabric& fabric)
{
    print_heading("Stock tools", "Each is run " + std::to_string(tool_runs) +
                                     " times, with identical output. The time is mostly process start-up.");
    const auto lids = std::to_string(fabric.lid(0)) + ":" + std::to_string(fabric.lid(1));
    compare_tool(fabric, "saquery --src-to-dst", {"saquery", "--src-to-dst", lids});
    compare_tool(fabric, "saquery --sgid-to-dgid", {"saquery", "--sgid-to-dgid", gid_pair(2)});
    compare_tool(fabric, "smpquery -G nodeinfo", {"smpquery", "-G", "nodeinfo", FatTree::port_guid_text(3)});
    compare_tool(fabric, "ibaddr -G", {"ibaddr", "-G", FatTree::port_guid_text(4)});
}

std::vector<Client> start_processes(const Command& command, int count)
{
    std::vector<Client> processes;
    processes.reserve(count);
    for (int i = 0; i < count; ++i)
        processes.emplace_back(command);
    return processes;
}

Cost start_job(Fabric& fabric, const Command& command)
{
    std::vector<Request> requests;
    requests.reserve(fabric.size());
    for (int destination = 0; destination < fabric.size(); ++destination)
        requests.push_back(path_by_gid(Fabric::gid(0), Fabric::gid(destination)));

    auto job = start_processes(command, job_processes);
    fabric.traffic().reset();
    for (auto& process : job)
        process.begin_timing(requests);
    std::chrono::microseconds slowest{};
    for (auto& process : job)
        slowest = std::max(slowest, process.time_taken());
    return {fabric.traffic().path_queries(), slowest};
}

void show_job_start(Fabric& fabric)
{
    print_heading("Job start", std::to_string(job_processes) + " processes each look up the path to all " +
                                   std::to_string(fabric.size()) + " hosts. The time is the slowest one's.");
    for (const char* label : {"the first job", "the next job"}) {
        const auto without = start_job(fabric, fabric.host().plain());
        print_costs(label, without, start_job(fabric, fabric.host().cached()));
    }
}

#ifdef HAS_IBACM_RIG
// librdmacm has no way to the SA but ibacm and the kernel, so the comparison is with ibacm's own provider.
void show_librdmacm(Fabric& fabric)
{
    Arguments peers;
    for (int host = 1; host < fabric.size(); ++host)
        peers.push_back(ip_of(host));
    print_heading("librdmacm, through ibacm", "rdma_getaddrinfo for the " + std::to_string(peers.size()) +
                                                  " peers of the jobs above, with ibacm's own provider and with ours.");
    std::set<std::string> outputs;
    const auto cost_with = [&](const std::string& provider) {
        const Ibacm ibacm(fabric, {.provider = provider});
        fabric.traffic().reset();
        const auto begun = Clock::now();
        const auto outcome = run(ibacm.rdma_resolve(peers));
        outputs.insert(outcome.out);
        if (outcome.status != 0 || contains(outcome.out, "no route") || outputs.size() > 1)
            throw std::runtime_error("rdma_getaddrinfo failed, or changed its answer:\n" + outcome.err + ibacm.log());
        return Cost{fabric.traffic().path_queries(), Clock::now() - begun};
    };
    const auto without = cost_with("ibacmp");
    print_costs("the first program", without, cost_with("sacache"));
}
#endif

struct MulticastStory {
    Cell joins, after_leave, after_kill, after_last;
};

MulticastStory play_multicast(Fabric& fabric, const Command& command, const RawGid& group)
{
    const auto port = Fabric::gid(0);
    auto witness = fabric.host().plain_client();
    const auto is_member = [&] { return witness.join_state(group, port) != 0; };
    const auto fate_of_the_rest = [&] {
        return throughout(500ms, is_member) ? Cell{"the rest stay", Tone::good}
                                            : Cell{"the rest are evicted", Tone::bad};
    };
    auto processes = start_processes(command, 3);
    const auto join = [&](Client& process) {
        if (!process.ask(join_request(group, port)).ok())
            throw std::runtime_error("a join was refused");
    };

    MulticastStory story;
    fabric.traffic().reset();
    std::ranges::for_each(processes, join);
    const unsigned joins = fabric.traffic().joins();
    story.joins = {std::to_string(joins) + (joins == 1 ? " join" : " joins") + " at the SA",
                   joins == 1 ? Tone::good : Tone::plain};

    processes[0].ask(leave_request(group, port));
    story.after_leave = fate_of_the_rest();

    join(processes[2]); // If it was evicted.
    processes[1].kill();
    story.after_kill = fate_of_the_rest();

    processes[2].kill();
    const auto killed = Clock::now();
    story.after_last = eventually([&] { return !is_member(); }, 2s)
                           ? Cell{"left after " + std::to_string((Clock::now() - killed) / 1ms) + " ms", Tone::good}
                           : Cell{"the membership leaks", Tone::bad};
    return story;
}

void show_multicast(Fabric& fabric)
{
    print_heading("Multicast", "Three processes on one host share a group. Membership is read from the SA.");
    const auto without = play_multicast(fabric, fabric.host().plain(), test_mgid(1));
    const auto with = play_multicast(fabric, fabric.host().cached(), test_mgid(2));
    print_row({"  all three join"}, without.joins, with.joins);
    print_row({"  one leaves"}, without.after_leave, with.after_leave);
    print_row({"  one is killed"}, without.after_kill, with.after_kill);
    print_row({"  the last is killed"}, without.after_last, with.after_last);
}

void show_status(Fabric& fabric)
{
    print_line();
    print_line({"$ sacache status", Tone::bold});
    print_line({fabric.host().sacache({"status"}).out});
    print_line({"To try it yourself on a simulated host: scripts/demo --shell"});
}

int open_shell(Fabric& fabric)
{
    const auto start_file = fabric.directory() + "/bashrc";
    write_file(start_file, R"(PS1='\[\e[1m\]h0 (simulated)\[\e[0m\] \$ '
unset HISTFILE
sa_queries() {
    od -An -v -tu4 -N)" + std::to_string(sizeof(sa_tap::received)) +
                               R"( "$SA_TAP_FILE" | awk '{ for (i = 1; i <= NF; i++) n += $i } END { print n + 0 }'
}
)");
    print_line();
    print_line({"This shell is on host h0, with sacache preloaded. Leave it with exit. Try:", Tone::bold});
    print_line({"  saquery --sgid-to-dgid " + gid_pair(1)});
    print_line({"  sa_queries        # how many requests have reached OpenSM"});
    print_line({"  sacache status"});
    print_line({"  sacache warm && sacache paths"});
    print_line({"  SACACHE_MODE=off smpquery -G nodeinfo " + FatTree::port_guid_text(1)});
    print_line();

    auto shell = fabric.host().cached({"bash", "--rcfile", start_file, "-i"});
    shell.environment["PATH"].insert(0, std::filesystem::path(sacache_program()).parent_path().string() + ":");
    shell.environment[SA_TAP_VARIABLE] = fabric.traffic_file();
    shell.interactive = true;
    return Process(shell).wait(std::chrono::days(365));
}

} // namespace
} // namespace sacache::demo

int main(int argc, char** argv)
try {
    using namespace sacache::demo;
    const FatTree tree{argc > 1 ? std::atoi(argv[1]) : 0};
    if (tree.hosts < 8)
        throw std::invalid_argument("usage: demo HOSTS [--shell], with at least 8 hosts");
    print_line({"Starting ibsim and OpenSM on a fat tree of " + std::to_string(tree.hosts) + " hosts and " +
                    std::to_string(tree.switches()) + " switches",
                Tone::bold});
#ifdef HAS_IBACM_RIG
    const auto why_no_ibacm = argc > 2 ? std::nullopt : enter_private_namespaces();
#else
    const std::optional<std::string> why_no_ibacm = "the build was set up without ibacm or librdmacm";
#endif
    Fabric fabric({.hosts = tree.hosts});
    fabric.host().start_agent();
    if (argc > 2)
        return open_shell(fabric);

    print_line({"Queries are counted inside OpenSM. Times are the simulator's, not those of hardware.", Tone::faint});
    show_stock_tools(fabric);
    show_job_start(fabric);
    if (why_no_ibacm)
        print_line({"\nThe librdmacm step is skipped: " + *why_no_ibacm, Tone::faint});
#ifdef HAS_IBACM_RIG
    else
        show_librdmacm(fabric);
#endif
    show_multicast(fabric);
    show_published_tables(tree.hosts);
    show_status(fabric);
} catch (const std::exception& error) {
    std::fprintf(stderr, "demo: %s\n", error.what());
    return 1;
}
