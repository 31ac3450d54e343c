#include "support/ibsim/fat_tree.hpp"

#include <sstream>

namespace sacache::test {

std::string FatTree::port_guid_text(int host)
{
    std::ostringstream text;
    text << "0x" << std::hex << port_guid(host);
    return text.str();
}

std::string FatTree::net_file() const
{
    std::ostringstream net;
    const auto leaf_name = [](int leaf) { return "leaf" + std::to_string(leaf); };
    const auto spine_name = [](int spine) { return "spine" + std::to_string(spine); };
    const auto node = [&](const char* kind, int port_count, const std::string& node_name) {
        net << kind << ' ' << port_count << " \"" << node_name << "\"\n";
    };
    const auto link = [&](int port, const std::string& peer, int peer_port) {
        net << '[' << port << "] \"" << peer << "\"[" << peer_port << "]\n";
    };
    const auto adapter = [&](const std::string& node_name, uint64_t guid, const std::string& peer, int peer_port) {
        net << "caguid=0x" << std::hex << guid - 1 << std::dec << '\n';
        node("Hca", 1, node_name);
        link(1, peer, peer_port);
        net << '\n';
    };

    const int width = hosts_per_leaf();
    const int sm_port = leaves() + 1;
    adapter("sm", sm_port_guid, spine_name(0), sm_port);
    for (int host = 0; host < hosts; ++host)
        adapter(name(host), port_guid(host), leaf_name(host / width), host % width + 1);

    for (int leaf = 0; leaf < leaves(); ++leaf) {
        node("Switch", width + spines(), leaf_name(leaf));
        for (int slot = 0; slot < width && leaf * width + slot < hosts; ++slot)
            link(slot + 1, name(leaf * width + slot), 1);
        for (int spine = 0; spine < spines(); ++spine)
            link(width + spine + 1, spine_name(spine), leaf + 1);
        net << '\n';
    }
    for (int spine = 0; spine < spines(); ++spine) {
        node("Switch", sm_port, spine_name(spine));
        for (int leaf = 0; leaf < leaves(); ++leaf)
            link(leaf + 1, leaf_name(leaf), width + spine + 1);
        if (spine == 0)
            link(sm_port, "sm", 1);
        net << '\n';
    }
    return net.str();
}

} // namespace sacache::test
