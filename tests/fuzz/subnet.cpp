// A publisher's pass over an SA whose records are any bytes.
#include "fuzz/target.hpp"
#include "publish/pass.hpp"

#include <iba/ib_types.h>
#include <map>

namespace sacache::fuzz {
namespace {

// An input has, for each of these, a count and that many records.
constexpr std::pair<std::uint16_t, std::size_t> subnet_tables[] = {
    {UMAD_SA_ATTR_NODE_REC, sizeof(ib_node_record_t)},
    {UMAD_SA_ATTR_PORT_INFO_REC, sizeof(ib_portinfo_record_t)},
    {UMAD_SA_ATTR_PKEY_TABLE_REC, sizeof(ib_pkey_table_record_t)},
    {UMAD_SA_ATTR_LINK_REC, sizeof(ib_link_record_t)},
    {UMAD_SA_ATTR_LINEAR_FT_REC, sizeof(ib_lft_record_t)},
    {UMAD_SA_ATTR_PATH_REC, sizeof(ibv_path_record)},
};

Input sa_response_to(SaPacket request, std::size_t record_size, Bytes records)
{
    request.mad_hdr.method = response_method(request.mad_hdr.method);
    request.attr_offset = htobe16(record_size / 8);
    store(request.sm_key, std::uint64_t{0});
    return joined({bytes_of(request).first(sa_header_size), records});
}

// Those with the end that the query names.
Input paths_for(const SaPacket& request, Bytes all)
{
    const PathView asked(*reinterpret_cast<const ibv_path_record*>(request.data));
    Input found;
    for (; !all.empty(); all = all.subspan(sizeof(RecordWords)))
        if (const auto path = load<RecordWords>(all.data());
            PathView(path).sgid() == asked.sgid() || PathView(path).dgid() == asked.dgid())
            found.insert(found.end(), all.begin(), all.begin() + sizeof path);
    return found;
}

// Empty if the pass gives up.
std::optional<publish::PassResult> pass_over(Bytes input)
{
    std::map<std::uint16_t, std::pair<std::size_t, Bytes>> tables;
    for (const auto& [attribute, size] : subnet_tables) {
        const std::size_t wanted = take<std::uint8_t>(input) % 32;
        const std::size_t bytes = std::min(wanted, input.size() / size) * size;
        tables[attribute] = {size, input.first(bytes)};
        input = input.subspan(bytes);
    }
    // ActCount rises, so that the subnet is read twice.
    std::uint32_t act_count = 0;
    const auto ask = [&](const SaPacket& request) {
        const std::uint16_t attribute = MadView(request).attribute();
        if (attribute == UMAD_ATTR_CLASS_PORT_INFO)
            return sa_response_to(request, sizeof(ib_class_port_info_t), bytes_of(ib_class_port_info_t{1, 2}));
        if (attribute == UMAD_SA_ATTR_SM_INFO_REC)
            return sa_response_to(request, sizeof(ib_sminfo_record_t),
                                  bytes_of(ib_sminfo_record_t{.sm_info = {.act_count = htobe32(++act_count)}}));
        const auto [size, records] = tables.at(attribute);
        return attribute == UMAD_SA_ATTR_PATH_REC ? sa_response_to(request, size, paths_for(request, records))
                                                  : sa_response_to(request, size, records);
    };
    try {
        return publish::run_pass(ask, {.port = {.prefix = link_local_prefix, .active = 1, .pkeys = {PKey{0xffff}}},
                                       .merges_leaves = true,
                                       .further_kinds = [](const auto& pkeys, const auto&) {
                                           return std::vector{publish::QueryKind{pkeys[0]}};
                                       }});
    } catch (const publish::Refusal&) {
    } catch (const publish::Disturbed&) {
    }
    return {};
}

void read_subnet(Bytes input)
{
    const auto result = pass_over(input);
    if (!result)
        return;
    for (const publish::View& view : result->generation.views) {
        for (const publish::Port& port : view.ports)
            expect(port.host_class == publish::Port::no_class || port.host_class < view.classes.size(),
                   "a host's class exists");
        for (const publish::HostClass& host_class : view.classes)
            for (const publish::Column& column : host_class.columns)
                expect(column.size() == view.ports.size(), "a table has an entry for each port");
    }
}

// Hosts with LIDs 1 and 2 are on port 1 of the switches with LIDs 3 and 4, whose ports 2 are linked.
std::vector<Input> subnet_seeds()
{
    std::array<Input, std::size(subnet_tables)> tables;
    const auto add = [&](std::size_t table, const auto& record) {
        tables[table] = joined({tables[table], bytes_of(record)});
    };
    const auto gid_of = [](std::uint16_t lid) { return Gid::of(link_local_prefix, Guid{lid}); };
    for (std::uint16_t lid = 1; lid <= 4; ++lid) {
        const bool is_host = lid <= 2;
        const std::uint8_t type = is_host ? IB_NODE_TYPE_CA : IB_NODE_TYPE_SWITCH;
        add(0,
            ib_node_record_t{
                .lid = htobe16(lid),
                .node_info = {.node_type = type, .port_guid = htobe64(lid), .port_num_vendor_id = htobe32(1 << 24)}});
        const std::uint8_t last_port = is_host ? 1 : 2;
        for (std::uint8_t number = is_host; number <= last_port; ++number)
            add(1, ib_portinfo_record_t{htobe16(lid), number, 0, {.state_info1 = IB_LINK_ACTIVE, .mtu_cap = 4}});
        add(2, ib_pkey_table_record_t{.lid = htobe16(lid), .pkey_tbl = {{0xffff}}});
        for (std::uint16_t far = 1; is_host && far <= 4; ++far)
            add(5, PathQuery().from(gid_of(lid)).from(Lid{lid}).to(gid_of(far)).to(Lid{far}).record());
    }
    add(3, ib_link_record_t{htobe16(3), 1, 1, htobe16(1)});
    add(3, ib_link_record_t{htobe16(3), 2, 2, htobe16(4)});
    add(3, ib_link_record_t{htobe16(4), 2, 2, htobe16(3)});
    add(4, ib_lft_record_t{.lid = htobe16(3), .lft = {0xff, 1, 2, 0, 2}});
    add(4, ib_lft_record_t{.lid = htobe16(4), .lft = {0xff, 2, 1, 2, 0}});

    Input seed;
    for (std::size_t i = 0; i < tables.size(); ++i)
        seed =
            joined({seed, bytes_of(static_cast<std::uint8_t>(tables[i].size() / subnet_tables[i].second)), tables[i]});
    const auto result = pass_over(seed);
    expect(result && result->summary.hosts == 2 && result->summary.classes.size() == 1, "the seed is a sound subnet");
    return {seed};
}

const Target subnet_target("subnet", read_subnet, subnet_seeds);

} // namespace
} // namespace sacache::fuzz
