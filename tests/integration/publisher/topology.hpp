// Fabrics for ibsim whose links differ, with FatTree's names and GUIDs for the hosts and the SM.
#pragma once

#include "support/ibsim/fat_tree.hpp"

#include <fmt/core.h>
#include <map>
#include <set>
#include <stdexcept>

namespace sacache::test {

class Topology {
public:
    // A node's name and one of its ports.
    using End = std::pair<std::string, int>;

    // Switches s0 to s8 have 12 hosts each and an uplink to each of s9 to s11. The SM is on s9.
    static Topology tree()
    {
        constexpr int leaves = 9;
        Topology tree(leaves + 3, leaves, 12);
        for (int leaf = 0; leaf < leaves; ++leaf)
            for (int spine = leaves; spine < tree.switches_; ++spine)
                tree.connect(switch_name(leaf), switch_name(spine));
        tree.connect("sm", switch_name(leaves));
        return tree;
    }

    // 5 by 5 switches with 4 hosts each.
    static Topology torus()
    {
        Topology torus(25, 25, 4);
        for (int at = 0; at < torus.switches_; ++at) {
            torus.connect(switch_name(at), switch_name(at / 5 * 5 + (at + 1) % 5));
            torus.connect(switch_name(at), switch_name((at + 5) % 25));
        }
        torus.connect("sm", switch_name(0));
        return torus;
    }

    static std::string switch_name(int index) { return "s" + std::to_string(index); }
    static uint64_t switch_guid(int index) { return 0x0002c90400000000 + index; }
    int hosts() const { return hosts_; }

    // The port of `node` that leads to `peer`.
    End end_towards(const std::string& node, const std::string& peer) const
    {
        for (const auto& [end, other] : peers_)
            if (end.first == node && other.first == peer)
                return end;
        throw std::logic_error(node + " has no link to " + peer);
    }
    End peer_of(const End& end) const { return peers_.at(end); }
    static End host_end(int host) { return {FatTree::name(host), 1}; }

    // One lane in place of four.
    Topology& slow(const End& end)
    {
        slow_ends_.insert({end, peer_of(end)});
        return *this;
    }
    Topology& low_mtu(const End& end, int code = 3)
    {
        low_mtus_ += fmt::format("{}:{}:{} ", node_guids_.at(end.first), end.second, code);
        return *this;
    }
    // For low_mtus.c.
    const std::string& low_mtus() const { return low_mtus_; }

    std::string net_file() const
    {
        std::string net;
        for (const auto& [name, guid] : node_guids_) {
            const bool is_switch = guid >= switch_guid(0);
            net += fmt::format("{}=0x{:x}\n{} {} \"{}\"\n", is_switch ? "switchguid" : "caguid", guid,
                               is_switch ? "Switch" : "Hca", port_counts_.at(name), name);
            for (int port = 1; port <= port_counts_.at(name); ++port) {
                const End peer = peer_of({name, port});
                net += fmt::format("[{}] \"{}\"[{}]{}\n", port, peer.first, peer.second,
                                   slow_ends_.contains({name, port}) ? " w=1" : "");
            }
            net += '\n';
        }
        return net;
    }

private:
    Topology(int switches, int leaves, int hosts_per_leaf) : switches_(switches), hosts_(leaves * hosts_per_leaf)
    {
        node_guids_["sm"] = FatTree::sm_port_guid - 1;
        for (int index = 0; index < switches; ++index)
            node_guids_[switch_name(index)] = switch_guid(index);
        for (int host = 0; host < hosts_; ++host) {
            node_guids_[FatTree::name(host)] = FatTree::port_guid(host) - 1;
            connect(FatTree::name(host), switch_name(host / hosts_per_leaf));
        }
    }

    void connect(const std::string& one, const std::string& other)
    {
        const End first{one, ++port_counts_[one]};
        const End second{other, ++port_counts_[other]};
        peers_[first] = second;
        peers_[second] = first;
    }

    int switches_;
    int hosts_;
    std::map<std::string, uint64_t> node_guids_;
    std::map<std::string, int> port_counts_;
    std::map<End, End> peers_;
    std::set<End> slow_ends_;
    std::string low_mtus_;
};

} // namespace sacache::test
