#include "agent/warm/warmer.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr Millis progress_interval = 100;
constexpr Millis max_silence = 800;

bool is_valid(const WarmRequest& request)
{
    return (request.flags & ~(WarmRequest::with_pkey | WarmRequest::with_service_id | WarmRequest::force)) == 0 &&
           request.timeout > 0 && request.stagger >= 0 &&
           std::max(request.timeout, request.stagger) <= WarmRequest::max_wait;
}

} // namespace

Warmer::Warmer(ServedPort& port, Replicator& replicator, Sharing& sharing, SaTrust& trust, PublishedTables& published,
               NodeDirectory& directory, NodeDirectory& directory_with_key)
    : services_{port, replicator, sharing, trust, published, {&directory, &directory_with_key}},
      progress_(port.loop(), [this] { send_progress(); })
{
}

bool Warmer::handle(Connection& connection, const Message& message)
{
    if (message.type != MessageType::warm)
        return false;
    if (message.body.size() < sizeof(WarmRequest)) {
        connection.refuse("a warm-up request of the wrong size");
        return true;
    }
    const Bytes text = message.body.subspan(sizeof(WarmRequest));
    start({connection.weak_from_this(), message.id}, load<WarmRequest>(message.body.data()),
          {reinterpret_cast<const char*>(text.data()), text.size()});
    return true;
}

bool Warmer::control(Connection& connection, std::uint64_t id, const nlohmann::json& request)
{
    if (request.at("command") != "warm")
        return false;
    const WarmRequest asked{.flags = (request.contains("pkey") ? WarmRequest::with_pkey : 0U) |
                                     (request.contains("service_id") ? WarmRequest::with_service_id : 0U) |
                                     (request.value("force", false) ? WarmRequest::force : 0U),
                            .pkey = request.value("pkey", std::uint16_t{}),
                            .service_id = request.value("service_id", std::uint64_t{}),
                            .timeout = request.value("timeout_ms", WarmRequest::usual_timeout),
                            .stagger = request.value("stagger_ms", Millis{})};
    start({connection.weak_from_this(), id, true}, asked, request.value("destinations", std::string()));
    return true;
}

void Warmer::noticed(const Notice& notice)
{
    if (notice.gid.is_multicast())
        return;
    ++services_.port_notices;
    services_.whole_fabric_paths.clear();
}

void Warmer::tick()
{
    std::erase_if(services_.whole_fabric_paths,
                  [this](const auto& entry) { return !services_.port.store().replica_of(entry.first); });
}

void Warmer::stopping()
{
    for (const Running& running : std::exchange(jobs_, {}))
        running.waiter.refuse(EIO, "the agent has stopped serving the port");
}

bool Warmer::wants_notices(Topic topic) const
{
    return topic == Topic::ports &&
           std::ranges::any_of(jobs_, [](const Running& each) { return each.job->is_fetching(); });
}

void Warmer::start(const Waiter& waiter, const WarmRequest& request, std::string_view destinations)
{
    const auto connection = waiter.connection.lock();
    const uid_t user = connection->peer().user;
    if (!is_valid(request))
        return waiter.refuse(EINVAL, "the request has an unknown flag, no timeout, or a wait of more than an hour");
    if (services_.port.only_observes())
        return waiter.refuse(EOPNOTSUPP, "a rule has this port only observed, so nothing is warmed");
    jobs_.remove_if([](const Running& running) { return running.waiter.connection.expired(); });
    if (!connection->peer().is_privileged() && !has_room_for(user, destinations.size()))
        return waiter.refuse(EBUSY,
                             fmt::format("user {} may run {} warm-ups at a time, with {} MiB of destinations in all",
                                         user, max_jobs_for_user, max_text_for_user >> 20));

    Hostlist hostlist;
    try {
        hostlist.add(destinations);
    } catch (const InputError& error) {
        return waiter.refuse(error.code, error.what());
    }
    if (hostlist.size() == 0 && !destinations.empty())
        return waiter.refuse(EINVAL, "the list of destinations is blank");

    const bool is_path_reader = services_.port.rights_of(connection->peer()) != Rights::all;
    if (is_path_reader && !readers_allowance_.take(user, services_.port.loop().now()))
        return waiter.refuse(EBUSY, fmt::format("user {} has used up its warm-ups; try again in 10 s", user));

    const auto running = jobs_.insert(jobs_.end(), {waiter, user, destinations.size()});
    running->job = std::make_shared<WarmJob>(services_, request, std::move(hostlist), *connection,
                                             [this, running, is_path_reader](const WarmOutcome& outcome) {
                                                 if (is_path_reader && outcome.result.queries == 0)
                                                     readers_allowance_.give_back(running->user);
                                                 running->waiter.send(outcome);
                                                 jobs_.erase(running);
                                             });
    if (!progress_.is_running())
        progress_.start_in(progress_interval);
}

bool Warmer::has_room_for(uid_t user, std::size_t text_size) const
{
    std::size_t jobs = 0;
    for (const Running& running : jobs_)
        if (running.user == user) {
            ++jobs;
            text_size += running.text_size;
        }
    return jobs < max_jobs_for_user && text_size <= max_text_for_user;
}

void Warmer::send_progress()
{
    jobs_.remove_if([](const Running& running) { return running.waiter.connection.expired(); });
    const Millis now = services_.port.loop().now();
    for (Running& running : jobs_) {
        const WarmProgress progress = running.job->progress();
        if (progress.done == running.last_sent.done && now - running.sent_at < max_silence)
            continue;
        running.last_sent = progress;
        running.sent_at = now;
        running.waiter.send(progress);
    }
    if (!jobs_.empty())
        progress_.start_in(progress_interval);
}

void Warmer::Waiter::send(WarmProgress progress) const
{
    if (const auto to = connection.lock())
        wants_json ? to->send_json(message_id, {{"done", progress.done}, {"total", progress.total}})
                   : to->send(MessageType::warm_progress, message_id, bytes_of(progress));
}

void Warmer::Waiter::send(const WarmOutcome& outcome) const
{
    const auto to = connection.lock();
    if (!to)
        return;
    const WarmResult& result = outcome.result;
    if (wants_json)
        return to->send_json(message_id, {{"complete", result.error == 0},
                                          {"timed_out", result.error == ETIMEDOUT},
                                          {"paths", result.paths},
                                          {"failed", result.failed},
                                          {"queries", result.queries},
                                          {"elapsed_s", static_cast<double>(result.elapsed) / 1000},
                                          {"problems", outcome.problems}});
    std::vector<std::uint8_t> body(bytes_of(result).begin(), bytes_of(result).end());
    for (const std::string& problem : outcome.problems) {
        body.insert(body.end(), problem.begin(), problem.end());
        body.push_back('\n');
    }
    to->send(MessageType::warm_result, message_id, body);
}

} // namespace sacache
