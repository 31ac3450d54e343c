#include "agent/activity/tracers.hpp"
#include "agent/config/config.hpp"
#include "base/poll.hpp"
#include "commands.hpp"
#include "tables.hpp"
#include "trace/capture_file.hpp"
#include "trace/trace_line.hpp"

#include <csignal>
#include <list>
#include <set>

namespace sacache {
namespace {

// Bounds the wait after a signal that comes just before the poll.
constexpr Millis signal_check_interval = 500;

volatile std::sig_atomic_t trace_is_interrupted = 0;

// So that a capture ends with a whole packet. A second signal ends a trace whose output is blocked.
void catch_interrupts()
{
    struct sigaction action {};
    action.sa_handler = [](int) { trace_is_interrupted = 1; };
    action.sa_flags = SA_RESTART | SA_RESETHAND;
    for (const int signal : {SIGINT, SIGTERM})
        sigaction(signal, &action, nullptr);
}

Syntax verdicts_syntax(std::optional<unsigned>& verdicts)
{
    const std::vector<std::string> words(verdict_names.begin(), verdict_names.end());
    const auto accept = [&verdicts, words](const std::string& text) {
        std::size_t index = 0;
        for (const std::string& word : split(text, ", ")) {
            if (!choice_syntax(index, words).accept(word))
                return false;
            verdicts = verdicts.value_or(0) | 1U << index;
        }
        return verdicts.has_value();
    };
    return {fmt::format("one or more of {}", fmt::join(words, ", ")), accept, words};
}

Syntax attribute_syntax(std::string& attribute)
{
    std::set<std::string> names;
    for (std::uint16_t id = 0; id <= UINT8_MAX; ++id)
        names.insert(attribute_name(id));
    const auto accept = [&attribute, names](const std::string& text) {
        attribute = text;
        return std::ranges::count(names, lower_case(text), lower_case) > 0;
    };
    return {"an attribute of the SA, such as PathRecord, MCMemberRecord or NodeRecord",
            accept,
            {names.begin(), names.end()}};
}

struct TracedPort {
    std::string name;
    Control control;
};

class TraceOutput {
public:
    TraceOutput(const std::string& capture_path, bool json, std::uint64_t count)
        : prints_(capture_path != "-"), json_(json), left_(count)
    {
        if (!capture_path.empty())
            capture_.emplace(capture_path);
        if (prints_ && !json_)
            fmt::print("{}\n", trace_heading());
    }

    bool is_done() const { return left_ == 0; }

    void add(const std::string& port, Bytes body)
    {
        if (body.size() % sizeof(TracedRequest) != sizeof(TraceHeader))
            throw std::runtime_error("the agent is of another version of sacache (restart it)");
        for (std::size_t at = sizeof(TraceHeader); at < body.size() && !is_done(); at += sizeof(TracedRequest))
            add(port, load<TracedRequest>(&body[at]));
        const std::uint64_t lost = load<TraceHeader>(body.data()).lost;
        if (lost > 0 && prints_ && json_)
            fmt::print("{}\n", json_text({{"port", port}, {"lost", lost}}, -1));
        if (lost > 0)
            print_notice(fmt::format("{}: lost {}, since requests came faster than they were read", port,
                                     counted(lost, "line", "lines")));
    }

    void flush()
    {
        if (capture_)
            capture_->flush();
        if (std::fflush(stdout) != 0)
            throw std::system_error(errno, std::generic_category(), "cannot write the output");
    }

private:
    void add(const std::string& port, const TracedRequest& line)
    {
        --left_;
        if (capture_)
            capture_->add(line);
        if (!prints_)
            return;
        const auto [user, is_new] = user_names_.try_emplace(line.user);
        if (is_new)
            user->second = user_label(line.user);
        fmt::print("{}\n",
                   json_ ? json_text(trace_json(line, port, user->second), -1) : trace_text(line, port, user->second));
    }

    bool prints_;
    bool json_;
    std::uint64_t left_;
    std::optional<CaptureFile> capture_;
    std::map<uid_t, std::string> user_names_;
};

// Each port has a connection of its own.
std::list<TracedPort> start_tracing(const std::string& port, nlohmann::json request)
{
    std::list<TracedPort> ports;
    const nlohmann::json status = Control().ask({{"command", "status"}, {"port", port}});
    for (const nlohmann::json& served : field(status, "ports")) {
        TracedPort& traced = ports.emplace_back();
        traced.name = port_label(served);
        request["port"] = field(served, "guid");
        traced.control.ask(request);
    }
    if (ports.empty())
        throw std::runtime_error("the agent serves no port");
    return ports;
}

// False if no message was waiting.
bool show_next_message(TracedPort& port, TraceOutput& output)
{
    Message message;
    const Transfer result = port.control.link().receive(message);
    if (result == Transfer::broken || (result == Transfer::done && message.type == MessageType::refused))
        throw std::runtime_error(fmt::format("the agent has stopped serving {}", port.name));
    if (result == Transfer::done && message.type == MessageType::traced)
        output.add(port.name, message.body);
    return result == Transfer::done;
}

void follow(std::list<TracedPort>& ports, TraceOutput& output)
{
    std::vector<pollfd> sockets;
    for (TracedPort& port : ports)
        sockets.push_back({port.control.link().fd(), POLLIN, 0});
    while (!trace_is_interrupted && !output.is_done()) {
        bool has_shown = false;
        for (TracedPort& port : ports)
            has_shown |= show_next_message(port, output);
        if (has_shown)
            continue;
        output.flush();
        poll_until(sockets, precise_now() + signal_check_interval);
    }
    output.flush();
}

} // namespace

int trace_command(CommandLine& line)
{
    std::string port;
    std::string program;
    std::string attribute;
    std::string capture_path;
    uid_t user = TracedUsers::everybody;
    std::optional<std::uint64_t> pid;
    std::optional<std::uint64_t> count;
    std::optional<unsigned> verdicts;
    bool json = false;
    port_option(line, port);
    line.text("--program", "PATTERN", program, "Only the programs whose name matches this shell pattern");
    line.option("-u,--user", "USER", user_syntax(user), "Only this user's processes");
    line.number("--pid", "PID", pid, 1, INT32_MAX, "Only this process");
    line.option("--verdict", "LIST", verdicts_syntax(verdicts),
                fmt::format("Only these, of {}", fmt::join(verdict_names, ", ")));
    line.option("--attribute", "NAME", attribute_syntax(attribute), "Only this attribute, such as PathRecord");
    line.number("-n,--count", "N", count, 1, UINT32_MAX, "Exit after N requests");
    line.text("--pcap", "FILE", capture_path, "Also write the MADs to this file; with -, only to standard output");
    line.flag("--json", json, "Print each request as one line of JSON");
    line.footer("It runs until it is interrupted. An ordinary user sees only that user's processes.\n\n"
                "Examples:\n  sacache trace --verdict miss,passed,own\n  sacache trace --pcap - | tshark -r -");
    line.parse();
    if (capture_path == "-" && json)
        throw UsageError("--json and --pcap - cannot both have standard output");

    nlohmann::json request = {{"command", "trace"}, {"program", program}, {"attribute", attribute}};
    if (user != TracedUsers::everybody)
        request["user"] = user;
    if (pid)
        request["pid"] = *pid;
    if (verdicts)
        request["verdicts"] = *verdicts;

    std::list<TracedPort> ports = start_tracing(port, request);
    TraceOutput output(capture_path, json, count.value_or(UINT64_MAX));
    catch_interrupts();
    for (const TracedPort& traced : ports)
        print_notice("tracing " + traced.name);
    follow(ports, output);
    return 0;
}

} // namespace sacache
