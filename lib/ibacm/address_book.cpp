#include "ibacm/address_book.hpp"

#include "ibacm/interfaces.hpp"
#include "ibacm/log.hpp"

#include <system_error>

namespace sacache::ibacm {

AddressBook::AddressBook()
{
    try {
        neighbours_.emplace();
    } catch (const std::system_error& error) {
        log_line("only the hosts file maps IP addresses", error.what());
    }
}

LocalAddress& AddressBook::add_local(const LocalAddress& local)
{
    // After losing netlink messages, ibacm adds its addresses again without having removed them.
    for (LocalAddress& known : locals_)
        if (&known.endpoint == &local.endpoint && known.address == local.address) {
            known.interface = local.interface;
            return known;
        }
    return locals_.emplace_back(local);
}

void AddressBook::remove_local(const LocalAddress& local)
{
    locals_.remove_if([gone = &local](const LocalAddress& each) { return &each == gone; });
}

void AddressBook::remove_all_of(const Endpoint& endpoint)
{
    locals_.remove_if([&](const LocalAddress& each) { return &each.endpoint == &endpoint; });
}

std::optional<Gid> AddressBook::find(const Address& host, int interface) const
{
    for (const LocalAddress& local : locals_)
        if (local.address == host)
            return local.endpoint.port.gid;
    if (const auto ip = host.ip(); ip && neighbours_)
        if (const auto gid = neighbours_->find({*ip, interface}))
            return gid;
    const auto listed = hosts_.find(host);
    return listed == hosts_.end() ? std::nullopt : std::optional(listed->second);
}

bool AddressBook::solicit(const Address& host, int interface)
{
    const auto ip = host.ip();
    if (!ip || !neighbours_ || interface == 0 || !is_on_link({*ip, interface}))
        return false;
    if (NeighbourTable::solicit({*ip, interface}))
        return true;
    if (!std::exchange(has_logged_refusal_, true))
        log_line("the kernel refuses to look for a neighbour", std::strerror(errno));
    return false;
}

void AddressBook::read_neighbours(const NeighbourTable::Listener& listener)
{
    if (neighbours_)
        neighbours_->read(listener);
}

} // namespace sacache::ibacm
