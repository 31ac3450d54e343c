#include "bench/tree_model.hpp"

#include <iba/ib_types.h>
#include <utility>

namespace sacache::test {
namespace {

constexpr int hosts_per_leaf = TreeModel::hosts_per_leaf;
constexpr int leaves_per_pod = 50;
constexpr int planes = 4;

// Nodes are numbered by their LIDs: the SM's adapter, the hosts, and then the switches.
class TreeSa : public SaLink {
public:
    explicit TreeSa(int hosts) : first_switch_(hosts + 2)
    {
        const int leaves = (hosts + hosts_per_leaf - 1) / hosts_per_leaf;
        const int pods = (leaves + leaves_per_pod - 1) / leaves_per_pod;
        const int first_middle = first_switch_ + leaves;
        const int first_core = first_middle + pods * planes;
        peers_.resize(first_core + planes);
        for (int host = 0; host < hosts; ++host)
            connect(rig_host(host).lid, first_switch_ + host / hosts_per_leaf);
        for (int plane = 0; plane < planes; ++plane) {
            for (int leaf = 0; leaf < leaves; ++leaf)
                connect(first_switch_ + leaf, first_middle + leaf / leaves_per_pod * planes + plane);
            for (int pod = 0; pod < pods; ++pod)
                connect(first_middle + pod * planes + plane, first_core + plane);
        }
        connect(rig_sm_lid, first_core);
        for (int lid = first_switch_; lid < end_lid(); ++lid)
            ports_towards_.push_back(shortest_ways_to(lid));
    }

    int end_lid() const { return static_cast<int>(peers_.size()); }

    void send(size_t host, const umad_sa_packet& mad) override { sent_.push_back({host, answer(mad)}); }
    std::vector<Gate::Answer> receive() override { return std::exchange(sent_, {}); }

private:
    struct Peer {
        int lid;
        uint8_t port;
    };

    bool is_switch(int lid) const { return lid >= first_switch_; }
    static uint64_t guid_of(int lid) { return lid == rig_sm_lid ? FatTree::sm_port_guid : FatTree::port_guid(lid - 2); }
    static int lid_of(const ibv_gid& gid)
    {
        const uint64_t guid = be64toh(gid.global.interface_id);
        return guid == FatTree::sm_port_guid ? rig_sm_lid : static_cast<int>(guid - FatTree::port_guid(0)) / 2 + 2;
    }

    void connect(int one, int other)
    {
        peers_[one].push_back({other, static_cast<uint8_t>(peers_[other].size() + 1)});
        peers_[other].push_back({one, static_cast<uint8_t>(peers_[one].size())});
    }

    // Each switch's port.
    std::vector<uint8_t> shortest_ways_to(int target) const
    {
        std::vector<uint8_t> ports(end_lid() - first_switch_, 0xff);
        ports[target - first_switch_] = 0;
        std::vector<int> reached{target};
        for (size_t next = 0; next < reached.size(); ++next)
            for (const Peer& peer : peers_[reached[next]])
                if (is_switch(peer.lid) && ports[peer.lid - first_switch_] == 0xff) {
                    ports[peer.lid - first_switch_] = peer.port;
                    reached.push_back(peer.lid);
                }
        return ports;
    }

    uint8_t route(int at, int lid) const
    {
        if (lid == 0 || lid >= end_lid())
            return 0xff;
        const Peer last = is_switch(lid) ? Peer{lid, 0} : peers_[lid][0];
        return at == last.lid ? last.port : ports_towards_[last.lid - first_switch_][at - first_switch_];
    }

    // `describe` is called for each LID, with a function that takes its records.
    template <typename Record, typename Describe>
    Bytes table(umad_sa_packet mad, Describe describe) const
    {
        if (mad.mad_hdr.method == UMAD_SA_METHOD_GET_TABLE)
            mad.rmpp_hdr.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE;
        mad.mad_hdr.method |= UMAD_METHOD_RESP_MASK;
        mad.attr_offset = htobe16(sizeof(Record) / 8);
        std::memset(mad.sm_key, 0, sizeof mad.sm_key);
        Bytes packet = bytes_of(mad, sa_header_size);
        for (int lid = 1; lid < end_lid(); ++lid)
            describe(lid, [&](const Record& record) {
                const auto* bytes = reinterpret_cast<const uint8_t*>(&record);
                packet.insert(packet.end(), bytes, bytes + sizeof record);
            });
        return packet;
    }

    template <typename Record>
    Bytes single(const umad_sa_packet& mad, const Record& record) const
    {
        return table<Record>(mad, [&](int lid, auto add) { lid == 1 ? add(record) : void(); });
    }

    ib_node_record_t node(int lid) const
    {
        ib_node_record_t record{.lid = htobe16(lid)};
        record.node_info.node_type = is_switch(lid) ? IB_NODE_TYPE_SWITCH : IB_NODE_TYPE_CA;
        record.node_info.port_guid = htobe64(guid_of(lid));
        record.node_info.node_guid = record.node_info.sys_guid = htobe64(guid_of(lid) - 1);
        record.node_info.port_num_vendor_id = htobe32(1 << 24);
        const std::string name = "node" + std::to_string(lid) + " mlx5_0";
        std::memcpy(record.node_desc.description, name.data(), name.size());
        return record;
    }

    static ib_portinfo_record_t port(int lid, size_t number)
    {
        const ib_port_info_t info{.link_width_active = IB_LINK_WIDTH_ACTIVE_4X,
                                  .state_info1 = IB_LINK_ACTIVE,
                                  .link_speed = IB_LINK_SPEED_ACTIVE_2_5 << 4,
                                  .mtu_cap = 4};
        return {.lid = htobe16(lid), .port_num = static_cast<uint8_t>(number), .port_info = info};
    }

    Bytes lfts(const umad_sa_packet& mad) const
    {
        const bool is_one = mad.comp_mask & IB_LFTR_COMPMASK_BLOCK;
        const int first = is_one ? be16toh(read_at<ib_lft_record_t>(mad.data).block_num) : 0;
        return table<ib_lft_record_t>(mad, [&](int lid, auto add) {
            for (int block = first; is_switch(lid) && block <= (is_one ? first : (end_lid() - 1) / 64); ++block) {
                ib_lft_record_t record{htobe16(lid), htobe16(block)};
                for (int at = 0; at < 64; ++at)
                    record.lft[at] = route(lid, block * 64 + at);
                add(record);
            }
        });
    }

    Bytes paths(const umad_sa_packet& mad) const
    {
        const auto asked = read_at<ibv_path_record>(mad.data);
        const bool is_by_source = be64toh(mad.comp_mask) & path_mask::sgid;
        const auto end_at = [](int lid) { return Destination{guid_of(lid), static_cast<uint16_t>(lid)}; };
        const Destination near = end_at(lid_of(is_by_source ? asked.sgid : asked.dgid));
        return table<ibv_path_record>(mad, [&](int lid, auto add) {
            add(is_by_source ? path_between(near, end_at(lid), 0xffff) : path_between(end_at(lid), near, 0xffff));
        });
    }

    Bytes answer(const umad_sa_packet& mad)
    {
        switch (be16toh(mad.mad_hdr.attr_id)) {
        case UMAD_ATTR_CLASS_PORT_INFO:
            return single(mad, ib_class_port_info_t{.base_ver = 1, .class_ver = 2});
        case UMAD_SA_ATTR_SM_INFO_REC:
            act_count_ += end_lid() - first_switch_;
            return single(mad, ib_sminfo_record_t{.sm_info = {htobe64(FatTree::sm_port_guid), 0, htobe32(act_count_)}});
        case UMAD_SA_ATTR_NODE_REC:
            return table<ib_node_record_t>(mad, [&](int lid, auto add) { add(node(lid)); });
        case UMAD_SA_ATTR_PORT_INFO_REC:
            return table<ib_portinfo_record_t>(mad, [&](int lid, auto add) {
                for (size_t number = is_switch(lid) ? 0 : 1; number <= peers_[lid].size(); ++number)
                    add(port(lid, number));
            });
        case UMAD_SA_ATTR_PKEY_TABLE_REC:
            return table<ib_pkey_table_record_t>(mad, [&](int lid, auto add) {
                // An adapter has 128 P_Keys.
                for (int block = 0; block < (is_switch(lid) ? 1 : 4); ++block)
                    add({.lid = htobe16(lid), .pkey_tbl = {{static_cast<ib_net16_t>(block == 0 ? 0xffff : 0)}}});
            });
        case UMAD_SA_ATTR_LINK_REC:
            return table<ib_link_record_t>(mad, [&](int lid, auto add) {
                for (uint8_t number = 1; const Peer& peer : peers_[lid])
                    add({htobe16(lid), number++, peer.port, htobe16(peer.lid)});
            });
        case UMAD_SA_ATTR_LINEAR_FT_REC:
            return lfts(mad);
        case UMAD_SA_ATTR_PATH_REC:
            return paths(mad);
        default:
            return refusal(mad, UMAD_STATUS_ATTR_NOT_SUPPORTED);
        }
    }

    int first_switch_;
    // By LID, and then by port from 1 up.
    std::vector<std::vector<Peer>> peers_;
    // By the switch that is to be reached, and then by the switch that forwards.
    std::vector<std::vector<uint8_t>> ports_towards_;
    uint32_t act_count_ = 0;
    std::vector<Gate::Answer> sent_;
};

} // namespace

TreeModel::TreeModel(int hosts) : FakeHost(std::make_unique<TreeSa>(hosts), 1) {}

size_t TreeModel::end_ports()
{
    return static_cast<TreeSa&>(link()).end_lid() - 1;
}

} // namespace sacache::test
