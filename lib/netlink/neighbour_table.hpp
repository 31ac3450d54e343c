// The kernel's neighbour entries (ARP and IPv6 discovery) for IPoIB peers, kept current over netlink.
#pragma once

#include "mad/types.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>

struct mnl_socket;
struct nlmsghdr;

namespace sacache {

struct IpAddress {
    // AF_INET, which uses the first four bytes, or AF_INET6.
    std::uint8_t family = 0;
    std::array<std::uint8_t, 16> bytes{};

    static IpAddress of(int family, const void* bytes);
    std::size_t size() const;
    auto operator<=>(const IpAddress&) const = default;
};

struct Neighbour {
    IpAddress address;
    int interface = 0;

    auto operator<=>(const Neighbour&) const = default;
};

class NeighbourTable {
public:
    struct Event {
        Neighbour neighbour;
        // The kernel is still asking for its hardware address.
        bool is_incomplete = false;
        // The GID of an IPoIB entry that has failed, been deleted or changed its hardware address.
        std::optional<Gid> lost;
    };
    using Listener = std::function<void(const Event&)>;
    using Socket = std::unique_ptr<mnl_socket, int (*)(mnl_socket*)>;

    // Reads the present entries. Throws std::system_error.
    NeighbourTable();

    // When it is readable, call read(), which never waits. The listener hears of entries of every link type.
    int fd() const;
    void read(const Listener& listener);

    // Interface 0 stands for any, as long as all that know the address agree.
    std::optional<Gid> find(const Neighbour& neighbour) const;
    std::size_t size() const { return entries_.size(); }

    // Has the kernel ask for the hardware address, as a packet to it would. An event tells the outcome.
    // False, with the cause in errno, if it refuses: this needs CAP_NET_ADMIN.
    static bool solicit(const Neighbour& neighbour);

private:
    // RFC 4391, section 9.1.1.
    struct HardwareAddress {
        std::array<std::uint8_t, 4> flags_and_queue_pair;
        Gid gid;

        bool operator==(const HardwareAddress&) const = default;
    };
    struct Entry {
        HardwareAddress hardware;
        // The last listing that the entry has been seen in, or since.
        std::uint32_t listing = 0;
    };

    bool request_listing();
    void take(const nlmsghdr& message, const Listener& listener);
    void update(const nlmsghdr& message, const Listener& listener);
    void forget_unlisted(const Listener& listener);

    Socket socket_;
    std::map<Neighbour, Entry> entries_;
    // The sequence number of the last request for all entries.
    std::uint32_t listing_ = 0;
    bool is_listing_ = false;
    bool has_missed_events_ = true;
};

} // namespace sacache
