#include "publish/pass.hpp"

#include "base/hash.hpp"
#include "mad/text.hpp"
#include "publish/views.hpp"

#include <algorithm>

namespace sacache::publish {
namespace {

constexpr std::size_t checked_destinations = 3;
constexpr unsigned max_rounds_of_splitting = 4;
// A byte of memory each, and some minutes of the SA's time in all.
constexpr std::size_t max_paths = 500'000'000;

std::string node_text(const NodeRecord& node)
{
    return fmt::format("{} ({})", quotation(node.description), to_string(node.port));
}

// The SA's path from `host` is not the one that the host would take from its donor's table.
struct Disagreement {
    std::uint32_t host = 0;
    std::uint32_t donor = 0;
    std::uint32_t destination = 0;
};

// The classes and their tables, for one reading of the subnet. Hosts and ports are indexes into Subnet::ports.
class TableFetch {
public:
    TableFetch(SaReader& sa, const PassOptions& options, const Pass& pass, const Subnet& subnet, PortTraits traits,
               bool merges_leaves)
        : sa_(sa), options_(options), pass_(pass), subnet_(subnet), traits_(std::move(traits)),
          views_(subnet, pass.prefix)
    {
        for (unsigned round = 0; round < max_rounds_of_splitting; ++round) {
            classes_ = sort_into_classes(subnet_, traits_, merges_leaves);
            if (!fetch_new_classes())
                return;
        }
        throw Disturbed("the SA's tables keep lacking hosts that its other records show");
    }

    const PortTraits& traits() const { return traits_; }
    const std::vector<Members>& classes() const { return classes_; }
    std::vector<View> take_views(const Changes& changes) && { return std::move(views_).take(classes_, changes); }

    // A table by destination has a path from every host, so a few of them test all classes.
    std::vector<Disagreement> check_by_destination()
    {
        Members hosts;
        for (const Members& members : classes_)
            hosts.insert(hosts.end(), members.begin(), members.end());
        std::vector<Disagreement> found;
        // Each pass takes other hosts. The last check is of another kind of query, if the SA was asked for any.
        for (std::size_t i = 0; i <= checked_destinations; ++i) {
            const std::uint32_t destination =
                hosts[(pass_.generation + i * hosts.size() / (checked_destinations + 1)) % hosts.size()];
            const std::vector<QueryKind>& kinds = kinds_for(destination);
            if (i < checked_destinations)
                check(destination, {}, found);
            else if (!kinds.empty() && !is_like_plain(kinds[pass_.generation % kinds.size()], destination))
                check(destination, kinds[pass_.generation % kinds.size()], found);
        }
        return found;
    }

    // Fetches one table again. It shows a change of SLs, which no other record does.
    bool has_other_answers_now(const Changes& changes)
    {
        const auto unchanged = std::ranges::find_if(
            classes_, [&](const Members& members) { return !is_withheld(subnet_, members[0], changes); });
        if (unchanged == classes_.end())
            return true;
        const std::uint32_t donor = (*unchanged)[0];
        const std::vector<RecordWords> paths = table_from(donor, {});
        const std::vector<const RecordWords*> path_to = by_far_end(paths, donor, true);
        for (std::uint32_t port = 0; port < subnet_.ports.size(); ++port)
            if (const RecordWords* stored = views_.path(donor, {}, port);
                stored && !changes.ports.contains(subnet_.ports[port].node.port) && !agrees(*stored, path_to[port]))
                return true;
        return false;
    }

private:
    Gid gid_of(std::uint32_t port) const { return Gid::of(pass_.prefix, subnet_.ports[port].node.port); }

    std::vector<RecordWords> table_from(std::uint32_t host, const QueryKind& kind)
    {
        return sa_.paths(kind.query().from(gid_of(host)));
    }

    static bool agrees(const RecordWords& stored, const RecordWords* fresh)
    {
        return fresh && with_ends(*fresh, {}, {}, {}, {}) == stored;
    }

    const std::vector<QueryKind>& kinds_for(std::uint32_t host)
    {
        const auto [known, is_new] = kinds_.try_emplace(subnet_.ports[host].pkeys);
        if (is_new)
            known->second = options_.further_kinds(known->first, pass_.equivalence);
        return known->second;
    }

    // Without QoS, naming a host's only P_Key changes no answer.
    bool is_like_plain(const QueryKind& kind, std::uint32_t host) const
    {
        const PKeySet& pkeys = subnet_.ports[host].pkeys;
        return pass_.equivalence.basis == Equivalence::Basis::no_qos && pkeys.size() == 1 &&
               kind == QueryKind{pkeys[0]};
    }

    // For each port, the path between its base LID and that of `near`, or null.
    std::vector<const RecordWords*> by_far_end(std::span<const RecordWords> paths, std::uint32_t near,
                                               bool is_source) const
    {
        std::vector<const RecordWords*> found(subnet_.ports.size());
        for (const RecordWords& record : paths) {
            const PathView path(record);
            const std::uint32_t far = subnet_.index_of(is_source ? path.dlid() : path.slid());
            if (far != no_index && (is_source ? path.dgid() : path.sgid()).guid() == subnet_.ports[far].node.port &&
                (is_source ? path.slid() : path.dlid()) == subnet_.ports[near].node.lid)
                found[far] = &record;
        }
        return found;
    }

    // Returns whether a class must be split.
    bool fetch_new_classes()
    {
        std::size_t tables = 0;
        for (const Members& members : classes_)
            tables += 1 + kinds_for(members[0]).size();
        if (classes_.size() >= Port::no_class || tables * subnet_.ports.size() > max_paths)
            throw Refusal(fmt::format("the hosts fall into {} classes, too many for a subnet of {} ports",
                                      classes_.size(), subnet_.ports.size()));

        bool must_split = false;
        for (const Members& members : classes_) {
            const std::uint32_t donor = members[0];
            if (views_.has_tables(donor))
                continue;
            const auto add = [&](const QueryKind& kind, std::span<const RecordWords> paths) {
                views_.add_aliases(paths);
                views_.add_table(donor, kind, paths);
                must_split |= mark_missing_hosts(donor, paths);
            };
            const std::vector<RecordWords> plain = table_from(donor, {});
            if (tables_ == 0)
                refuse_if_answers_vary(donor, plain);
            add({}, plain);
            for (const QueryKind& kind : kinds_for(donor))
                is_like_plain(kind, donor) ? views_.add_table(donor, kind, plain) : add(kind, table_from(donor, kind));
        }
        return must_split;
    }

    void refuse_if_answers_vary(std::uint32_t donor, const std::vector<RecordWords>& first)
    {
        const std::vector<RecordWords> second = table_from(donor, {});
        if (second == first)
            return;
        const SmInfoRecord before = sa_.sm_info();
        if (table_from(donor, {}) == table_from(donor, {}) || sa_.sm_info() != before)
            throw Disturbed("the SA's answers changed during the pass");
        throw Refusal("the SA gives different answers to the same query, as it does with the routing engine dfsssp");
    }

    // A table that lists some hosts of a class and not others shows that the paths from those are not reversible.
    bool mark_missing_hosts(std::uint32_t donor, std::span<const RecordWords> paths)
    {
        ++tables_;
        bool has_marked = false;
        const std::vector<const RecordWords*> path_to = by_far_end(paths, donor, true);
        for (const Members& members : classes_) {
            if (std::ranges::none_of(members, [&](std::uint32_t host) { return host != donor && path_to[host]; }))
                continue;
            for (const std::uint32_t host : members)
                if (host != donor && !path_to[host]) {
                    traits_[host]->missing_from = fold_multiply(traits_[host]->missing_from + tables_, golden_ratio);
                    has_marked = true;
                }
        }
        return has_marked;
    }

    void check(std::uint32_t destination, const QueryKind& kind, std::vector<Disagreement>& found)
    {
        const std::vector<RecordWords> paths = sa_.paths(kind.query().to(gid_of(destination)));
        views_.add_aliases(paths);
        const std::vector<const RecordWords*> path_from = by_far_end(paths, destination, false);
        for (const Members& members : classes_) {
            const std::uint32_t donor = members[0];
            if (const RecordWords* stored = donor == destination ? nullptr : views_.path(donor, kind, destination))
                for (const std::uint32_t host : members)
                    if (host != destination && !agrees(*stored, path_from[host]))
                        found.push_back({host, donor, destination});
        }
    }

    SaReader& sa_;
    const PassOptions& options_;
    const Pass& pass_;
    const Subnet& subnet_;
    PortTraits traits_;
    ViewBuilder views_;
    std::vector<Members> classes_;
    std::map<PKeySet, std::vector<QueryKind>> kinds_;
    std::uint64_t tables_ = 0;
};

// The SA shows a third party's paths only where the asker shares a partition with both ends.
void refuse_unless_full_member(const PortState& port)
{
    if (std::ranges::count(port.pkeys, PKey(raw(default_partition) | 0x8000)) == 0)
        throw Refusal("this port is not a full member of the default partition, so the SA hides other hosts from it "
                      "(give it P_Key 0xffff, or publish from a management host)");
}

std::vector<std::string> warnings_about(const Subnet& subnet, const QosGroups& qos)
{
    std::size_t unplaced = 0;
    std::size_t limited = 0;
    for (const EndPort& port : subnet.ports) {
        unplaced += !port.is_placed();
        limited += port.is_placed() && port.info.type == NodeInfo::Type::adapter && !is_served(port);
    }
    std::vector<std::string> warnings;
    if (unplaced > 0)
        warnings.push_back(fmt::format("ports left out, since they are not active or on no switch: {}", unplaced));
    if (limited > 0)
        warnings.push_back(
            fmt::format("hosts that get no tables, since they are full members of no partition: {}", limited));
    if (const auto names = unknown_port_names(subnet, qos); !names.empty())
        warnings.push_back(fmt::format("port names in the QoS policy that no node has: {}, such as {} (if OpenSM gets "
                                       "them from a node name map, name those ports by GUID)",
                                       names.size(), quotation(names[0])));
    return warnings;
}

void summarise(PassSummary& summary, const Subnet& subnet, const TableFetch& fetch, const Changes& changes,
               const QosGroups& qos)
{
    auto differences = differences_of(subnet, fetch.traits(), fetch.classes(), qos);
    for (std::size_t i = 0; i < fetch.classes().size(); ++i) {
        const Members& members = fetch.classes()[i];
        summary.classes.push_back({subnet.ports[members[0]].node, members.size(), std::move(differences[i])});
        for (const std::uint32_t host : members)
            ++(is_withheld(subnet, host, changes) || is_withheld(subnet, members[0], changes) ? summary.withheld_hosts
                                                                                              : summary.hosts);
    }
}

} // namespace

bool has_swept(const SmInfoRecord& before, const SmInfoRecord& after, Millis elapsed, std::size_t switches)
{
    // A light sweep asks each switch and each other SM once, and comes every second at most. A restart makes the
    // difference wrap around.
    constexpr std::size_t other_sms = 4;
    const std::uint32_t sent = after.act_count - before.act_count;
    return after.guid != before.guid || sent > (switches + other_sms) * (2 + elapsed / 1000);
}

PassResult run_pass(const AskSa& ask, const PassOptions& options)
{
    const PortState& port = options.port;
    if (!port.active)
        throw Disturbed("the port is not active");
    refuse_unless_full_member(port);

    PassResult result;
    PassSummary& summary = result.summary;
    Pass& pass = result.generation.pass;
    pass = {.generation = wall_now(), .prefix = port.prefix, .sm_lid = port.sm_lid, .lmc = port.lmc};
    const Millis started_at = precise_now();
    SaReader sa(ask, port, options.sa_key);

    const bool has_qos = sa.has_qos();
    if (has_qos && !options.policy_problem.empty())
        throw Refusal("the SA has QoS, and " + options.policy_problem);
    const SmInfoRecord first_sm = sa.sm_info();
    pass.sm_guid = first_sm.guid;
    pass.equivalence = has_qos ? options.policy_equivalence : Equivalence::without_qos();
    const QosGroups qos = has_qos ? QosGroups{options.port_groups, first_sm.guid} : QosGroups{};

    const Subnet subnet = sa.subnet();
    if (std::ranges::none_of(subnet.ports, is_served))
        throw Disturbed("the SA shows no active host on a switch");
    const PortTraits traits = traits_of(subnet, qos);
    summary.warnings = warnings_about(subnet, qos);
    result.switches = subnet.switches.size();

    for (summary.merged_leaves = options.merges_leaves;; summary.merged_leaves = false) {
        TableFetch fetch(sa, options, pass, subnet, traits, summary.merged_leaves);
        std::vector<Disagreement> disagreements = fetch.check_by_destination();

        // An SM that has sent nothing has changed nothing.
        Changes changes;
        const WallTime checked_at = wall_now();
        if (result.sm = sa.sm_info(); result.sm != first_sm) {
            changes = changes_between(subnet, sa.subnet(), qos);
            if (result.sm.guid != first_sm.guid || sa.has_qos() != has_qos || fetch.has_other_answers_now(changes))
                throw Disturbed("the SA's answers changed during the pass");
        }
        result.saw_sweep = !changes.ports.empty() || !changes.sources.empty() ||
                           has_swept(first_sm, result.sm, precise_now() - started_at, result.switches);
        std::erase_if(disagreements, [&](const Disagreement& each) {
            return is_withheld(subnet, each.host, changes) || is_withheld(subnet, each.donor, changes) ||
                   changes.ports.contains(subnet.ports[each.destination].node.port);
        });

        if (disagreements.empty()) {
            summarise(summary, subnet, fetch, changes, qos);
            summary.queries = sa.queries();
            summary.records = sa.records();
            pass.framing = sa.framing();
            pass.confirmed_at = result.saw_sweep ? pass.generation : checked_at;
            result.generation.views = std::move(fetch).take_views(changes);
            return result;
        }
        if (result.saw_sweep)
            throw Disturbed("the SA's answers changed during the pass");
        const auto text_of = [&](std::uint32_t index) { return node_text(subnet.ports[index].node); };
        const std::string example =
            fmt::format("the SA gives {} and {} different paths to {}", text_of(disagreements[0].host),
                        text_of(disagreements[0].donor), text_of(disagreements[0].destination));
        if (!summary.merged_leaves)
            throw Refusal(example + ", and its other records do not show why" +
                          (has_qos ? " (is qos_policy the file that OpenSM has loaded?)" : ""));
        summary.warnings.push_back("leaves are not merged, since " + example + " (is --routing-engine right?)");
    }
}

} // namespace sacache::publish
