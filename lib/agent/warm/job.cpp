#include "agent/warm/job.hpp"

#include "mad/text.hpp"

namespace sacache {
namespace {

// A node may change its description with no notice, so an unknown name is looked up again in a newer directory.
constexpr Millis max_age_for_unknown_name = 30'000;

PathClass class_to_warm(const WarmRequest& request, const PortState& port)
{
    PathQuery query;
    if (request.flags & WarmRequest::with_pkey)
        query.pkey(PKey{request.pkey});
    if (request.flags & WarmRequest::with_service_id)
        query.service_id(request.service_id);
    return PathClass::of(key_of(query, UMAD_METHOD_GET, port.default_route()));
}

} // namespace

WarmJob::WarmJob(const WarmServices& services, const WarmRequest& request, Hostlist destinations,
                 const Connection& waiter, Done done)
    : services_(services), request_(request), destinations_(std::move(destinations)), lane_(waiter.id()),
      is_privileged_(waiter.peer().is_privileged()), done_(std::move(done)),
      stagger_(services.port.loop(), [this] { begin(); }), next_step_(services.port.loop(), [this] { find_targets(); }),
      deadline_(services.port.loop(), [this] { end(ETIMEDOUT, "the time ran out before the nodes' names were known"); })
{
    stagger_.start_in(services.port.loop().jitter(0, request.stagger));
}

void WarmJob::begin()
{
    begun_at_ = services_.port.loop().now();
    if (!services_.port.state().active)
        return end(EIO, fmt::format("port {} is down", services_.port.name()));
    deadline_.start_in(request_.timeout);
    finder_.emplace(destinations_, services_.port.state(), nullptr);
    find_targets();
}

void WarmJob::find_targets()
{
    const bool has_more = finder_->step();
    if (finder_->met_unknown_name() && name_lookups_ < 2)
        look_up_names();
    else if (has_more)
        next_step_.start_in(1);
    else
        fetch();
}

void WarmJob::look_up_names()
{
    const Millis max_age = name_lookups_++ == 0 ? NodeDirectory::lifetime : max_age_for_unknown_name;
    services_.directory.get(max_age, [weak = weak_from_this()](const auto& nodes, const std::string& error) {
        const auto self = weak.lock();
        if (!self)
            return;
        if (nodes) {
            self->nodes_ = nodes;
        } else {
            self->name_lookups_ = 2;
            self->outcome_.problems.push_back("cannot look up the nodes' names: " + error);
        }
        self->finder_.emplace(self->destinations_, self->services_.port.state(), self->nodes_);
        self->find_targets();
    });
}

void WarmJob::fetch()
{
    ServedPort& port = services_.port;
    deadline_.cancel();
    outcome_.result.failed = finder_->outcome().result.failed;
    std::ranges::move(finder_->outcome().problems, std::back_inserter(outcome_.problems));
    PathFetch::Plan plan{class_to_warm(request_, port.state()), std::move(finder_->targets()),
                         begun_at_ + request_.timeout, lane_, is_privileged_};
    finder_.reset();
    if (plan.targets.empty() && destinations_.size() > 0)
        return end(0, "");
    fetch_ = std::make_shared<PathFetch>(port, services_.replicator, std::move(plan),
                                         [this](const PathFetch::Result& paths) { fetched(paths); });
}

void WarmJob::fetched(const PathFetch::Result& paths)
{
    outcome_.result.paths = paths.paths;
    outcome_.result.queries = paths.queries;
    for (const Target& target : paths.unreachable) {
        const std::string written = destinations_[target.list_index];
        const bool is_name = !target.gid.is_zero() && target.lid != Lid{};
        outcome_.add_failure(fmt::format("the SA has no path to {}{}", printable(written),
                                         is_name ? " at " + to_string(target.gid) : ""));
    }
    if (paths.error == 0 && paths.paths == 0 && destinations_.size() == 0)
        return end(EIO, "the SA has no such paths");
    end(paths.error, paths.cause);
}

void WarmJob::end(int error, const std::string& cause)
{
    WarmOutcome outcome = std::move(outcome_);
    if (outcome.result.failed > WarmOutcome::max_problems)
        outcome.problems.push_back(fmt::format("{} destinations in all stay cold", outcome.result.failed));
    if (error != 0)
        outcome.problems.push_back(cause);
    outcome.result.error = error == 0 && outcome.result.failed > 0 ? ENOENT : error;
    outcome.result.elapsed = services_.port.loop().now() - begun_at_;
    const Done done = std::move(done_);
    done(outcome);
}

} // namespace sacache
