#include "integration/publisher/publisher_fixture.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

FabricOptions with_topology(const Topology& topology, FabricOptions options)
{
    options.hosts = topology.hosts();
    options.net_file = topology.net_file();
    setenv("LOW_MTUS", topology.low_mtus().c_str(), 1);
    if (!topology.low_mtus().empty())
        options.sm_preload = build_path("tests/integration/publisher/liblow-mtus.so");
    return options;
}

size_t count_of(const std::string& text, std::string_view part)
{
    size_t count = 0;
    for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1))
        ++count;
    return count;
}

} // namespace

PublisherFixture::PublisherFixture(const Topology& topology, FabricOptions options)
    : PublisherFixture(with_topology(topology, std::move(options)))
{
}

PublisherFixture::PublisherFixture(const FabricOptions& options) : rig(options)
{
    write_file(rig.directory() + "/sa.key", "1\n");
    std::filesystem::permissions(rig.directory() + "/sa.key", std::filesystem::perms::owner_read);
    write_file(policy_file(), options.qos_policy);
    publish::SigningKey::create(key_file());
    configure();
}

void PublisherFixture::configure(const std::string& toml)
{
    const bool has_qos = !rig.fabric().options().qos_policy.empty();
    rig.configure(fmt::format("sa_key_file = \"{}/sa.key\"\n{}{}", rig.directory(),
                              has_qos ? "qos_policy = \"" + policy_file() + "\"\n" : "", toml));
}

void PublisherFixture::change_policy(const std::string& policy)
{
    write_file(policy_file(), policy);
    sweep_after([&] { rig.fabric().change_qos_policy(policy); });
}

void PublisherFixture::sweep_after(const std::function<void()>& change)
{
    const auto sweeps = [&] { return count_of(sm_log(), "SUBNET UP"); };
    const size_t before = sweeps();
    change();
    if (!eventually([&] { return sweeps() > before; }))
        throw std::runtime_error("OpenSM did not sweep:\n" + sm_log());
}

Command PublisherFixture::command(Arguments more) const
{
    more.insert(more.begin(), {staged_bindir() + "/sacache", "publish", "--key", key_file(), "--output", output()});
    return rig.plain(more);
}

Outcome PublisherFixture::run_once(Arguments more) const
{
    more.emplace_back("--once");
    return run(command(more));
}

nlohmann::json PublisherFixture::publish(Arguments more) const
{
    more.emplace_back("--json");
    const Outcome outcome = run_once(more);
    if (outcome.status != 0)
        throw std::runtime_error("sacache publish failed: " + outcome.err);
    return nlohmann::json::parse(outcome.out);
}

nlohmann::json PublisherFixture::status() const
{
    const Outcome outcome = rig.sacache({"publish", "--status", "--json", "--output", output()});
    return outcome.out.empty() ? nlohmann::json() : nlohmann::json::parse(outcome.out);
}

publish::Manifest PublisherFixture::manifest() const
{
    return publish::decode_manifest(read_file(output() + "/manifest"), publish::read_public_keys(key_file() + ".pub"));
}

PortState PublisherFixture::state_of(int host)
{
    const Fabric& fabric = rig.fabric();
    PortState state{.guid = Guid{FatTree::port_guid(host)},
                    .prefix = link_local_prefix,
                    .lid = Lid{fabric.lid(host)},
                    .sm_lid = Lid{fabric.sm_lid()},
                    .lmc = static_cast<uint8_t>(fabric.options().lmc)};
    std::ranges::transform(rig.pkeys_of(fabric.lid(host)), state.pkeys.begin(), [](uint16_t key) { return PKey{key}; });
    return state;
}

Comparison PublisherFixture::compare(const std::set<int>& absent_hosts)
{
    const publish::Manifest files = manifest();
    Comparison result;
    std::set<std::string> seen_views;
    for (int host = 0; host < rig.fabric().size(); ++host)
        try {
            if (absent_hosts.contains(host))
                continue;
            const PortState state = state_of(host);
            const publish::ViewFiles& view = publish::view_for(state, files);
            const auto read = [&](const publish::FileRef& file) {
                std::string bytes = read_file(output() + '/' + view.path_of(file));
                file.check(bytes);
                return bytes;
            };
            const auto ports = publish::decode_ports(read(view.ports));
            const auto classes = publish::decode_classes(read(view.classes));
            const auto own =
                publish::decode_tables(read(classes[publish::class_for(state, ports, classes.size())]), ports.size());
            if (seen_views.insert(view.directory()).second && absent_hosts.empty())
                result.disclosed += count_disclosed(host, ports);
            result.served_hosts += !own.tables.empty();
            for (const publish::Table& table : own.tables)
                compare_table(host, publish::replica_for(state, files.pass, ports, own, table, 0, false),
                              std::ranges::find(ports, own.donor, &publish::Port::guid)->lid, result);
        } catch (const publish::NotForHost&) {
        }
    return result;
}

size_t PublisherFixture::count_disclosed(int host, std::span<const publish::Port> ports)
{
    const Bytes answer = rig.ask_sa(sa_request(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_NODE_REC), host);
    const auto shown = NodeRecord::in(MadView(answer));
    return std::ranges::count_if(
        ports, [&](const publish::Port& port) { return std::ranges::count(shown, port.lid, &NodeRecord::lid) == 0; });
}

void PublisherFixture::compare_table(int host, const ReplicaContents& served, Lid donor, Comparison& result)
{
    const PathQuery query = served.path_class.query().from(Gid{Fabric::gid(host)}).path_count(1);
    const auto answer = records_in<RecordWords>(
        rig.ask_sa(request_with(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC, query.mask(), query.record()), host));
    const Lid own{rig.fabric().lid(host)};
    std::unordered_map<Guid, const RecordWords*> by_guid;
    std::unordered_map<Lid, int> gids_at_lid;
    for (const RecordWords& record : answer) {
        const PathView path(record);
        by_guid[path.dgid().guid()] = &record;
        ++gids_at_lid[path.dlid()];
        result.missing += path.dlid() != own && path.dlid() != donor;
    }

    result.wrong += served.answers_slid && gids_at_lid[own] > 1;
    for (const ReplicaPath& entry : served.paths) {
        const PathView path(entry.record);
        const RecordWords* right = by_guid[path.dgid().guid()];
        const bool has_aliases = gids_at_lid[path.dlid()] > 1;
        ++result.records;
        result.missing -= right != nullptr;
        if ((!right || *right != entry.record || (entry.answers_dlid && has_aliases)) && result.wrong++ == 0)
            result.first_wrong = fmt::format("from host {} to LID {}:\n{}\n{}", host, raw(path.dlid()),
                                             to_hex(bytes_of(entry.record)), right ? to_hex(bytes_of(*right)) : "none");
        result.sls.insert(path.sl());
        result.rates.insert(path.rate());
        result.mtus.insert(path.mtu());
        result.irreversible += !path.reversible();
        result.to_aliases += has_aliases;
    }
}

std::string policy_with(const std::string& groups, const std::string& rules)
{
    std::string policy = groups.empty() ? "" : "port-groups\n" + groups + "end-port-groups\n";
    policy += "qos-levels\nqos-level\nname: default\nsl: 0\nend-qos-level\n";
    for (int sl = 0; sl < 8; ++sl)
        policy += fmt::format("qos-level\nname: sl{0}\nsl: {0}\n{1}end-qos-level\n", sl,
                              sl == 5   ? "mtu-limit: 2\npacket-life: 9\n"
                              : sl == 6 ? "pkey: 0x6666\n"
                                        : "");
    return policy + "end-qos-levels\n" + (rules.empty() ? "" : "qos-match-rules\n" + rules + "end-qos-match-rules\n");
}

std::string group_of(const std::string& name, const std::string& members)
{
    return fmt::format("port-group\nname: {}\n{}\nend-port-group\n", name, members);
}

std::string rule_of(const std::string& conditions, int sl)
{
    return fmt::format("qos-match-rule\n{}\nqos-level-name: sl{}\nend-qos-match-rule\n", conditions, sl);
}

std::string guid_range(int first_host, int last_host)
{
    return FatTree::port_guid_text(first_host) + '-' + FatTree::port_guid_text(last_host);
}

std::string partition_of_hosts(const std::string& head, int first_host, int last_host, const char* membership)
{
    std::string lines;
    for (int host = first_host; host <= last_host; ++host)
        lines += fmt::format("{} : {}={};\n", head, FatTree::port_guid_text(host), membership);
    return lines;
}

} // namespace sacache::test
