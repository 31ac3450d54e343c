#pragma once

#include <cstdint>
#include <string>

namespace sacache::test {

// A two-level fat tree of hosts h0, h1, ..., with one more adapter, "sm", for the subnet manager.
struct FatTree {
    static constexpr uint64_t sm_port_guid = 0x0002c90200000001;

    int hosts = 0;

    static std::string name(int host) { return "h" + std::to_string(host); }
    static uint64_t port_guid(int host) { return 0x0002c90300000001 + 2 * static_cast<uint64_t>(host); }
    static std::string port_guid_text(int host);

    int hosts_per_leaf() const { return hosts <= 64 ? 8 : hosts <= 4096 ? 32 : 200; }
    int leaves() const { return (hosts + hosts_per_leaf() - 1) / hosts_per_leaf(); }
    int spines() const { return hosts <= 64 ? 2 : 4; }
    int switches() const { return leaves() + spines(); }
    // An upper bound, for ibsim's -P.
    int ports() const { return 2 * hosts + (hosts_per_leaf() + 2 * spines() + 2) * (leaves() + 2); }

    // In ibsim's format.
    std::string net_file() const;
};

} // namespace sacache::test
