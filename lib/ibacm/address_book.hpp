#pragma once

#include "ibacm/endpoint.hpp"
#include "ibacm/hosts_file.hpp"

#include <list>

namespace sacache::ibacm {

// Turns names and IP addresses into GIDs. Its owner serialises the calls.
class AddressBook {
public:
    // Does without the neighbour table if the kernel denies it.
    AddressBook();

    LocalAddress& add_local(const LocalAddress& local);
    void remove_local(const LocalAddress& local);
    void remove_all_of(const Endpoint& endpoint);
    // Leaves the old ones in `hosts`, to be freed at leisure.
    void swap_hosts(Hosts& hosts) { hosts_.swap(hosts); }

    // Tries this host's addresses, the neighbours on the interface (on any, if it is zero) and the hosts file.
    // It makes no system call.
    std::optional<Gid> find(const Address& host, int interface) const;

    // Has the kernel look for a neighbour. False if the address cannot be one.
    bool solicit(const Address& host, int interface);
    // Negative if there is no neighbour table.
    int neighbours_fd() const { return neighbours_ ? neighbours_->fd() : -1; }
    void read_neighbours(const NeighbourTable::Listener& listener);

private:
    std::list<LocalAddress> locals_;
    std::optional<NeighbourTable> neighbours_;
    Hosts hosts_;
    bool has_logged_refusal_ = false;
};

} // namespace sacache::ibacm
