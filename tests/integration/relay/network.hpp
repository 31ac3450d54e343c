#pragma once

#include <atomic>
#include <string>
#include <thread>

namespace sacache::test {

// The two ends of a veth pair. Each has an IPv6 address, and `lo` serves for IPv4.
inline constexpr const char* near_end = "relay0";
inline constexpr const char* far_end = "relay1";

// Moves this process and its later children into a new network namespace, which leads nowhere.
// Returns why it cannot, or nothing.
std::string enter_private_network();
// In that namespace. False if this kernel has no veth or no IPv6.
bool add_ipv6_link();

// To the default group, on `lo`.
void send_to_group(int udp_port, const std::string& bytes);

// Carries a relay's datagrams from one UDP port of the default group to each of the next few, and requests back.
class BadNetwork {
public:
    BadNetwork(int relay_port, int listeners);
    ~BadNetwork();
    BadNetwork(const BadNetwork&) = delete;
    BadNetwork& operator=(const BadNetwork&) = delete;

    // The chance in percent that a datagram is lost, and again that it is doubled, and that the next overtakes it.
    std::atomic<unsigned> faults{0};

private:
    void carry(int from_relay, int relay_port, int listeners);

    std::atomic<bool> stopping_{false};
    std::thread thread_;
};

} // namespace sacache::test
