// Edits host 0's neighbour table in the guest.
#pragma once

#include "support/qemu/guest_fabric.hpp"

namespace sacache::test {

// Turns off the queries that the agent makes unasked.
inline const std::string quiet = "audit_interval = \"1h\"\nwarm_after = \"never\"\n";

// Runs lines for `ip`. Throws if one fails.
inline void ip_batch(const std::string& lines)
{
    Process process({{"ip", "-batch", "-"}});
    process.write_line(lines);
    if (const Outcome outcome = process.finish(); outcome.status != 0)
        throw std::runtime_error("ip: " + outcome.err);
}

// The line that gives the IP address to a queue pair of that host.
inline std::string neighbour_at(const std::string& address, int host, const std::string& state = "permanent",
                                uint8_t queue_pair = 0x48)
{
    std::string hardware = "00:00:00:" + to_hex(Bytes{queue_pair});
    for (const uint8_t byte : GuestFabric::gid(host))
        hardware += ":" + to_hex(Bytes{byte});
    return "neighbour replace " + address + " dev ib0 lladdr " + hardware + " nud " + state + "\n";
}

inline void forget_neighbours()
{
    run({{"ip", "neighbour", "flush", "dev", "ib0", "nud", "all"}});
}

} // namespace sacache::test
