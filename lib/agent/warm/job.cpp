#include "agent/warm/job.hpp"

#include "agent/warm/rdma_cm_classes.hpp"
#include "mad/text.hpp"

namespace sacache {
namespace {

// A node may change its description with no notice, so an unknown name is looked up again in a newer directory.
constexpr Millis max_age_for_unknown_name = 30'000;

PathQuery query_to_warm(const WarmRequest& request)
{
    PathQuery query;
    if (request.flags & WarmRequest::with_pkey)
        query.pkey(PKey{request.pkey});
    if (request.flags & WarmRequest::with_service_id)
        query.service_id(request.service_id);
    return query;
}

} // namespace

WarmJob::WarmJob(WarmServices& services, const WarmRequest& request, Hostlist destinations, const Connection& waiter,
                 Done done)
    : services_(services), directory_(*services.directories[services.directories[1]->serves(waiter.peer())]),
      request_(request), destinations_(std::move(destinations)), lane_(waiter.id()),
      is_privileged_(waiter.peer().is_privileged()), done_(std::move(done)),
      stagger_(services.port.loop(), [this] { begin(); }), next_step_(services.port.loop(), [this] { find_targets(); }),
      deadline_(services.port.loop(), [this] {
          end(ETIMEDOUT, finder_ ? "the time ran out before the nodes' names were known"
                                 : "the time ran out before the published tables had come");
      })
{
    stagger_.start_in(services.port.loop().jitter(0, request.stagger));
}

void WarmJob::begin()
{
    begun_at_ = services_.port.loop().now();
    if (!services_.port.state().active)
        return end(EIO, fmt::format("port {} is down", services_.port.name()));
    deadline_.start_in(request_.timeout);
    if (!services_.published.is_configured() || is_forced())
        return begin_finding();
    services_.published.refresh([weak = weak_from_this()] {
        if (const auto self = weak.lock())
            self->begin_finding();
    });
}

void WarmJob::begin_finding()
{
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
        begin_fetching();
}

void WarmJob::look_up_names()
{
    const Millis max_age = name_lookups_++ == 0 ? NodeDirectory::lifetime : max_age_for_unknown_name;
    auto take = [weak = weak_from_this()](const auto& nodes, const std::string& error) {
        const auto self = weak.lock();
        if (!self)
            return;
        self->nodes_ = nodes ? nodes : self->nodes_;
        self->names_error_ = error;
        self->name_lookups_ += !error.empty();
        self->finder_.emplace(self->destinations_, self->services_.port.state(), self->nodes_, error.empty(),
                              self->services_.port.config().name_suffixes);
        self->find_targets();
    };
    directory_.get(max_age, std::move(take), is_forced());
}

void WarmJob::begin_fetching()
{
    deadline_.cancel();
    if (finder_->met_unknown_name() && !names_error_.empty())
        outcome_.problems.push_back("cannot look up the nodes' names: " + names_error_ +
                                    "; GUIDs, LIDs and the names in a node_name_map still work");
    outcome_.result.failed = finder_->outcome().result.failed;
    std::ranges::move(finder_->outcome().problems, std::back_inserter(outcome_.problems));
    targets_ = std::move(finder_->targets());
    finder_.reset();
    if (targets_.empty() && destinations_.size() > 0)
        return end(0, "");
    const std::vector<IpoibInterface> interfaces = interfaces_to_cover();
    if (interfaces.empty() && !(request_.flags & WarmRequest::with_service_id))
        return choose_classes({});
    services_.sharing.confirm([weak = weak_from_this(), interfaces] {
        if (const auto self = weak.lock())
            self->choose_classes(interfaces);
    });
}

std::vector<IpoibInterface> WarmJob::interfaces_to_cover()
try {
    if (request_.flags & WarmRequest::with_service_id)
        return {};
    std::vector<IpoibInterface> interfaces = ipoib_interfaces(services_.port.state().guid);
    std::erase_if(interfaces, [this](const IpoibInterface& each) {
        return !(each.has_ipv4 || each.has_ipv6) || ((request_.flags & WarmRequest::with_pkey) &&
                                                     partition_of(each.pkey) != partition_of(PKey{request_.pkey}));
    });
    return interfaces;
} catch (const std::system_error& error) {
    outcome_.problems.push_back(fmt::format("RDMA CM's routes stay cold: {}", error.what()));
    return {};
}

void WarmJob::choose_classes(const std::vector<IpoibInterface>& interfaces)
{
    const Equivalence& equivalence = services_.sharing.equivalence();
    const Route route = services_.port.state().default_route();
    classes_ = {PathClass::of(equivalence.shared_key(key_of(query_to_warm(request_), UMAD_METHOD_GET, route)))};
    for (const PathClass& each : rdma_cm_classes(interfaces, equivalence, route))
        if (each != classes_.front())
            classes_.push_back(each);

    if (!interfaces.empty() && equivalence.is_exact())
        outcome_.problems.emplace_back("RDMA CM's routes stay cold: its ServiceIDs cannot share a path (see `sacache "
                                       "status`, and qos_policy in the config)");
    // More would replace each other.
    if (const std::size_t room = std::max(services_.port.config().replicas, 1U); classes_.size() > room) {
        outcome_.problems.push_back(fmt::format(
            "some of RDMA CM's routes stay cold: all would take {} replicas (raise `replicas` in the config)",
            classes_.size()));
        classes_.resize(room);
    }
    fetch_next_class();
}

void WarmJob::fetch_next_class()
{
    ServedPort& port = services_.port;
    const PathClass& path_class = classes_[class_index_];
    // A path that is kept has at least half of its life before it.
    const Millis max_age = port.decide({}, key_of(path_class.query(), UMAD_METHOD_GET, path_class.route())).max_age;
    const auto whole = services_.whole_fabric_paths.find(path_class);
    PathFetch::Plan plan{.path_class = path_class,
                         .targets = targets_,
                         .deadline = begun_at_ + request_.timeout,
                         .lane = lane_,
                         .may_evict = is_privileged_,
                         .fresh_for = is_forced() ? 0 : max_age / 2,
                         .whole_fabric_paths = whole == services_.whole_fabric_paths.end() ? 0 : whole->second};
    if (services_.published.is_configured() && !is_forced())
        spare_the_sa(plan, max_age);
    port_notices_at_fetch_ = services_.port_notices;
    fetch_ = std::make_shared<PathFetch>(port, services_.replicator, services_.trust, std::move(plan),
                                         [this](const PathFetch::Result& paths) { fetched(paths); });
}

// A prolog warms on every host, so with [published] it asks the SA for no table, nor for as much in single queries.
void WarmJob::spare_the_sa(PathFetch::Plan& plan, Millis max_age) const
{
    const PublishedTables& published = services_.published;
    const ReplicaWriter* replica = services_.port.store().replica_of(plan.path_class);
    const std::string problem = published.problem();
    plan.refusal_of_table =
        fmt::format("{}; lookups will ask the SA one by one (`sacache warm --force` asks it for a table)",
                    published.is_serving() || problem.empty() ? "the published tables lack these paths"
                                                              : "no published tables: " + problem);
    if (!replica || !is_published(replica->header()))
        return;
    plan.fresh_for = max_age;
    plan.whole_fabric_paths = targets_.empty() ? replica->size() : 0;
    // Most jobs never ask for these two, and each costs a lookup no more than it would here.
    std::erase_if(plan.targets, [&](const Target& each) { return published.is_never_published(each.gid, each.lid); });
    if (plan.targets.empty())
        plan.targets = targets_;
}

void WarmJob::fetched(const PathFetch::Result& paths)
{
    outcome_.result.paths += paths.paths;
    outcome_.result.queries += paths.queries;
    if (paths.is_whole_fabric && services_.port_notices == port_notices_at_fetch_)
        services_.whole_fabric_paths[classes_[class_index_]] = paths.paths;
    if (class_index_ == 0) {
        for (const Target& target : paths.unreachable) {
            const std::string written = destinations_[target.list_index];
            const bool is_name = !target.gid.is_zero() && target.lid != Lid{};
            outcome_.add_failure(fmt::format("the SA has no path to {}{}", printable(written),
                                             is_name ? " at " + to_string(target.gid) : ""));
        }
        if (paths.guessed_top)
            outcome_.problems.push_back(fmt::format("the SA gives no table and does not say how far LIDs go, so none "
                                                    "after {} was tried (name such destinations)",
                                                    raw(*paths.guessed_top)));
        if (paths.error == 0 && paths.paths == 0 && destinations_.size() == 0)
            return end(EIO, "the SA has no such paths");
    }
    if (paths.error != 0 && (class_index_ == 0 || paths.error == ETIMEDOUT))
        return end(paths.error, paths.cause);
    if (paths.error != 0) {
        const PathQuery query = classes_[class_index_].query();
        outcome_.problems.push_back(fmt::format("RDMA CM's routes in partition {} stay cold: {}",
                                                to_string(PathView(query.record()).pkey()), paths.cause));
    }
    if (++class_index_ == classes_.size())
        return end(0, "");
    fetch_next_class();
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
