#include "agent/activity/tracers.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
#include <infiniband/umad_str.h>
#include <nlohmann/json.hpp>
#include <strings.h>

namespace sacache {
namespace {

// Each reader may add a user to the policy. Ordinary users cannot take the last few places.
constexpr std::size_t max_readers = TracedUsers().users.size();
constexpr std::size_t max_unprivileged_readers = max_readers - 3;
constexpr std::size_t max_readers_of_user = 4;
constexpr std::size_t max_trace_backlog = 2 << 20;
constexpr std::size_t lines_in_a_message = (max_packet_body - sizeof(TraceHeader)) / sizeof(TracedRequest);

} // namespace

const char* attribute_name(std::uint16_t attribute)
{
    // libibumad spells these two with spaces.
    if (attribute == UMAD_ATTR_CLASS_PORT_INFO)
        return "ClassPortInfo";
    if (attribute == UMAD_ATTR_INFORM_INFO)
        return "InformInfo";
    const char* name = umad_attribute_str(UMAD_CLASS_SUBN_ADM, htobe16(attribute));
    return *name == '<' ? "unknown" : name;
}

Tracers::~Tracers()
{
    flush();
    for (const Reader& reader : readers_)
        if (const auto connection = reader.connection.lock())
            connection->refuse("it has stopped serving the port");
}

void Tracers::add(Connection& connection, const nlohmann::json& request)
{
    const Peer& peer = connection.peer();
    Filter filter{.program = request.value("program", ""), .attribute = request.value("attribute", "")};
    if (request.contains("user"))
        filter.user = request.at("user").get<uid_t>();
    if (request.contains("pid"))
        filter.pid = request.at("pid").get<pid_t>();
    filter.verdicts = request.value("verdicts", filter.verdicts);
    // The pattern is matched for every line, in the agent's only thread.
    if (std::max(filter.program.size(), filter.attribute.size()) >= sizeof Caller::program)
        throw std::runtime_error(fmt::format("a filter may have {} characters at most", sizeof Caller::program - 1));

    flush();
    if (!peer.is_privileged()) {
        if (filter.user.value_or(peer.user) != peer.user)
            throw std::runtime_error("only root and the agent's owner may trace another user");
        filter.user = peer.user;
        if (std::cmp_greater_equal(std::ranges::count(readers_, peer.user, &Reader::owner), max_readers_of_user))
            throw std::runtime_error(fmt::format("you have {} traces of this port already", max_readers_of_user));
    }
    if (readers_.size() >= (peer.is_privileged() ? max_readers : max_unprivileged_readers))
        throw std::runtime_error(fmt::format("there are {} traces of this port already", readers_.size()));
    readers_.push_back({connection.weak_from_this(), peer.user, std::move(filter)});
}

TracedUsers Tracers::traced_users() const
{
    TracedUsers traced;
    for (const Reader& reader : readers_)
        if (reader.filter.verdicts & 1U << raw(Verdict::hit))
            traced.users.at(traced.count++) = reader.filter.user.value_or(TracedUsers::everybody);
    return traced;
}

void Tracers::lose(const Caller& caller, pid_t pid, std::uint64_t count)
{
    for (Reader& reader : readers_)
        if (reader.filter.matches(caller, pid))
            reader.lost += count;
}

void Tracers::flush()
{
    readers_.remove_if([](const Reader& reader) { return reader.connection.expired(); });
    for (Reader& reader : readers_) {
        if (reader.lines.empty() && (reader.lost == 0 || reader.is_backed_up()))
            continue;
        std::ranges::stable_sort(reader.lines, {}, &TracedRequest::time);
        const auto connection = reader.connection.lock();
        std::span<const TracedRequest> rest = reader.lines;
        do {
            const auto part = rest.first(std::min(rest.size(), lines_in_a_message));
            rest = rest.subspan(part.size());
            std::vector<std::uint8_t> body(sizeof(TraceHeader) + part.size_bytes());
            store(body.data(), TraceHeader{rest.empty() ? std::exchange(reader.lost, 0) : 0});
            std::copy_n(reinterpret_cast<const std::uint8_t*>(part.data()), part.size_bytes(),
                        body.data() + sizeof(TraceHeader));
            connection->send(MessageType::traced, 0, body);
        } while (!rest.empty());
        reader.lines.clear();
    }
}

bool Tracers::Filter::matches(const Caller& caller, pid_t process) const
{
    return user.value_or(caller.user) == caller.user && pid.value_or(process) == process &&
           (program.empty() || fnmatch(program.c_str(), caller.program, 0) == 0);
}

bool Tracers::Filter::matches(const RequestEvent& event) const
{
    return (verdicts & 1U << raw(event.verdict)) && matches(event.caller, event.pid) &&
           (attribute.empty() || strcasecmp(attribute.c_str(), attribute_name(event.request.attribute())) == 0);
}

bool Tracers::Reader::is_backed_up() const
{
    const auto to = connection.lock();
    return !to || to->unsent_bytes() + lines.size() * sizeof(TracedRequest) >= max_trace_backlog;
}

} // namespace sacache
