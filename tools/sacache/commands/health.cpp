#include "commands.hpp"
#include "inspect/diagnosis.hpp"
#include "tables.hpp"

namespace sacache {
namespace {

struct HealthOptions {
    std::string port;
    Millis timeout = 2'000;
    bool asks_sa = false;
};

struct HostHealth {
    Severity severity = Severity::ok;
    std::string summary;
    std::vector<Problem> problems;
};

// All ports ask at once, so that the timeout holds for the whole.
std::vector<Problem> probe_sa(const nlohmann::json& status, Millis timeout)
{
    std::list<std::pair<std::string, Control>> probes;
    for (const nlohmann::json& port : field(status, "ports"))
        if (field(port, "active") == true) {
            probes.emplace_back().first = port_label(port);
            probes.back().second.send({{"command", "ask_sa"}, {"port", field(port, "guid")}, {"timeout_ms", timeout}});
        }
    std::vector<Problem> problems;
    for (auto& [port, control] : probes)
        if (const nlohmann::json reply = control.receive(2 * timeout + 1'000); field(reply, "answered") != true)
            problems.push_back({Check::sa_silent, Severity::critical, port + ": " + text_field(reply, "cause")});
    return problems;
}

// The summary is that of a host with no problem.
HostHealth ask_agent(const HealthOptions& options)
{
    Control control(Control::IfAbsent::fail, options.timeout);
    const nlohmann::json status = control.ask({{"command", "status"}, {"port", options.port}}, options.timeout);
    std::vector<Problem> problems = diagnose(status, !options.port.empty());
    if (options.asks_sa) {
        std::erase_if(problems, [](const Problem& problem) { return problem.check == Check::sa_silent; });
        std::ranges::move(probe_sa(status, options.timeout), std::back_inserter(problems));
    }

    std::vector<std::string> active;
    for (const nlohmann::json& port : field(status, "ports"))
        if (field(port, "active") == true)
            active.push_back(port_label(port));
    return {.summary = fmt::format("serving {}{}", fmt::join(active, ", "), options.asks_sa ? "; the SA answers" : ""),
            .problems = problems};
}

HostHealth examine_host(const HealthOptions& options)
{
    HostHealth verdict;
    try {
        verdict = ask_agent(options);
    } catch (const NoAgent& error) {
        verdict.problems = diagnose_missing_agent(error.what());
    } catch (const NoSuchPort& error) {
        verdict.problems = {{Check::no_port, Severity::critical, error.what()}};
    } catch (const std::exception& error) {
        return {Severity::unknown, error.what()};
    }
    if (verdict.problems.empty())
        return verdict;

    std::ranges::stable_sort(verdict.problems, std::greater(), &Problem::severity);
    std::vector<std::string> texts(verdict.problems.size());
    std::ranges::transform(verdict.problems, texts.begin(), &Problem::text);
    verdict.severity = verdict.problems.front().severity;
    verdict.summary = fmt::format("{}", fmt::join(texts, "; "));
    return verdict;
}

void print_verdict(const HostHealth& verdict, bool json)
{
    const auto name_of = [](Severity severity) { return severity_names.at(raw(severity)); };
    if (!json) {
        // Nagios takes what follows a bar for performance data.
        std::string line = printable(verdict.summary);
        std::ranges::replace(line, '|', '/');
        return fmt::print("SACACHE {}: {}\n", name_of(verdict.severity), line);
    }
    auto problems = nlohmann::json::array();
    for (const Problem& problem : verdict.problems)
        problems.push_back({{"check", check_names.at(raw(problem.check))},
                            {"status", name_of(problem.severity)},
                            {"text", problem.text}});
    print_json({{"status", name_of(verdict.severity)}, {"summary", verdict.summary}, {"problems", problems}});
}

} // namespace

int health_command(CommandLine& line)
{
    HealthOptions options;
    bool json = false;
    port_option(line, options.port);
    line.flag("--ask-sa", options.asks_sa, "Also send the SA one query from each active port");
    line.option("--timeout", "TIME", duration_syntax(options.timeout, 10, 60'000),
                "How long to wait for the agent, and then for the SA (2s)");
    line.json_flag(json);
    line.footer("Exits as a Nagios plug-in: 0 OK, 1 WARNING, 2 CRITICAL, 3 UNKNOWN.\n"
                "A port that has never been active counts as down only if it is named, or no other is active.");
    line.parse();

    const HostHealth verdict = examine_host(options);
    print_verdict(verdict, json);
    return raw(verdict.severity);
}

} // namespace sacache
