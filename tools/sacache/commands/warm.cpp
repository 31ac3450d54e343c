#include "agent/warm/host_files.hpp"
#include "base/text/text_file.hpp"
#include "commands.hpp"
#include "proto/warm_messages.hpp"

#include <list>

namespace sacache {
namespace {

// One line on standard error, if that is a terminal. It leaves nothing behind.
class ProgressBar {
public:
    ProgressBar() = default;
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;
    ~ProgressBar()
    {
        if (width_ > 0)
            std::fprintf(stderr, "\r%*s\r", static_cast<int>(width_), "");
    }

    void show(std::size_t done, std::size_t total)
    {
        constexpr std::size_t cells = 30;
        if (!isatty(STDERR_FILENO))
            return;
        const std::string filled(total == 0 ? 0 : cells * std::min(done, total) / total, '#');
        const std::string line = fmt::format("Warming [{:.<{}}] {}", filled, cells,
                                             total == 0 ? "waiting" : fmt::format("{}/{}", done, total));
        width_ = std::max(width_, line.size());
        fmt::print(stderr, "\r{:<{}}", line, width_);
    }

private:
    std::size_t width_ = 0;
};

// One on each line. They are checked here too, so that a typing error starts no agent.
std::string destinations_text(std::vector<std::string> destinations, const std::vector<std::string>& hostfiles,
                              std::vector<std::string>& problems)
{
    for (const std::string& path : hostfiles) {
        const std::string contents = read_whole_file(path == "-" ? "/dev/stdin" : path, max_hostfile, FileCheck::none);
        const auto hosts = parse_hostfile(
            contents, path, [&](const std::string& problem) { print_notice(problems.emplace_back(problem)); });
        destinations.insert(destinations.end(), hosts.begin(), hosts.end());
    }
    std::string text;
    for (const std::string& destination : destinations)
        text += destination + '\n';

    Hostlist checked;
    try {
        checked.add(text);
    } catch (const InputError& error) {
        throw UsageError(error.what());
    }
    if (checked.size() == 0 && !destinations.empty())
        throw UsageError("the destination is empty (to warm the whole fabric, give none)");
    return text;
}

nlohmann::json wait_for_result(Control& control)
{
    ProgressBar bar;
    nlohmann::json reply;
    while ((reply = control.receive()).contains("done"))
        bar.show(reply.at("done"), reply.at("total"));
    return reply;
}

// All work at the same time, so that the timeout holds for the whole. The result is the sum of those under "ports".
nlohmann::json warm_active_ports(Control& control, nlohmann::json request)
{
    const nlohmann::json status = control.ask({{"command", "status"}});
    std::list<std::pair<std::string, Control>> jobs;
    for (const nlohmann::json& port : field(status, "ports"))
        if (field(port, "active") == true) {
            request["port"] = port.at("guid");
            jobs.emplace_back().first = port_label(port);
            jobs.back().second.send(request);
        }
    if (jobs.empty())
        throw std::runtime_error("the agent has no active port");

    nlohmann::json sum{{"complete", true}, {"timed_out", false}, {"problems", nlohmann::json::array()}};
    for (auto& [port, job] : jobs) {
        sum["ports"].push_back(wait_for_result(job));
        nlohmann::json& result = sum["ports"].back();
        result["port"] = port;
        sum["complete"] = sum["complete"] && result.at("complete");
        sum["timed_out"] = sum["timed_out"] || result.at("timed_out");
        sum["elapsed_s"] = std::max(figure(sum, "elapsed_s"), figure(result, "elapsed_s"));
        for (const char* count : {"paths", "failed", "queries"})
            sum[count] = sum.value(count, 0U) + result.value(count, 0U);
        for (const nlohmann::json& problem : result.at("problems"))
            sum["problems"].push_back(port + ": " + plain_text(problem));
    }
    return sum;
}

nlohmann::json warm_up(const nlohmann::json& request)
{
    Control control(Control::IfAbsent::start);
    if (lower_case(text_field(request, "port")) == "all")
        return warm_active_ports(control, request);
    control.send(request);
    return wait_for_result(control);
}

void print_warm_summary(const nlohmann::json& result)
{
    for (const auto& problem : result.at("problems"))
        print_notice(problem);
    const unsigned failed = result.at("failed");
    fmt::print("Warmed {} with {} in {}{}.\n", counted(result.at("paths"), "path", "paths"),
               counted(result.at("queries"), "path query", "path queries"),
               age_text(std::llround(result.at("elapsed_s").get<double>() * 1000)),
               failed == 0 ? "" : "; " + counted(failed, "destination stays", "destinations stay") + " cold");
}

} // namespace

int warm_command(CommandLine& line)
{
    std::vector<std::string> destinations;
    std::vector<std::string> hostfiles;
    std::string port;
    std::optional<std::uint64_t> pkey;
    std::optional<std::uint64_t> service_id;
    Millis timeout = WarmRequest::usual_timeout;
    Millis stagger = 0;
    bool force = false;
    bool json = false;
    line.operands(
        "DESTINATION...", destinations,
        "A GID, a port GUID, a LID, an IP address, a node name or a Slurm hostlist; by default the whole fabric");
    line.option("-f,--hostfile", "FILE", {"FILE", [&](auto& path) { return !hostfiles.emplace_back(path).empty(); }},
                "Warm the hosts of a file of Open MPI, MPICH, Slurm, PBS or LSF; - is standard input");
    line.text("-P,--port", "PORT", port,
              "The local port: a GUID, a device, mlx5_0/1, or all active ones with \"all\"; by default the one that "
              "programs get");
    line.number("--pkey", "PKEY", pkey, 1, 0xffff, "Warm the queries that name this P_Key");
    line.number("--service-id", "ID", service_id, 0, UINT64_MAX, "Warm the queries that name this ServiceID");
    line.option("--timeout", "TIME", duration_syntax(timeout, 1, WarmRequest::max_wait),
                "Give up after this long, and keep what has come; by default 1m");
    line.option("--stagger", "TIME", duration_syntax(stagger, 0, WarmRequest::max_wait),
                "First wait a random part of this, so that hosts do not all ask at once");
    line.flag("--force", force, "Ask the SA even for paths that are young, or published");
    line.json_flag(json);
    line.footer("It starts the agent if need be. The exit status is 1 if a destination stays cold.\n"
                "Example:\n  sacache warm --stagger 2s 'rack[0-3]_node[01-32]'");
    line.parse();

    std::vector<std::string> file_problems;
    nlohmann::json request{{"command", "warm"},
                           {"port", port},
                           {"destinations", destinations_text(destinations, hostfiles, file_problems)},
                           {"timeout_ms", timeout},
                           {"stagger_ms", stagger},
                           {"force", force}};
    if (pkey)
        request["pkey"] = *pkey;
    if (service_id)
        request["service_id"] = *service_id;
    nlohmann::json result = warm_up(request);
    // They may stand for hosts that stay cold.
    if (!file_problems.empty())
        result["complete"] = false;
    if (json)
        std::ranges::copy(file_problems, std::back_inserter(result["problems"]));
    json ? print_json(result) : print_warm_summary(result);
    return result.at("complete") ? 0 : 1;
}

} // namespace sacache
