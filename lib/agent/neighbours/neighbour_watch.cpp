#include "agent/neighbours/neighbour_watch.hpp"

#include "agent/core/log.hpp"

#include <nlohmann/json.hpp>
#include <sys/epoll.h>

namespace sacache {

NeighbourWatch::NeighbourWatch(ServedPort& port) : port_(port)
{
    reconfigured();
}

void NeighbourWatch::reconfigured()
{
    if (port_.config().watch_neighbours == watch_.has_value())
        return;
    watch_.reset();
    table_.reset();
    if (!port_.config().watch_neighbours)
        return;
    try {
        NeighbourTable& table = table_.emplace();
        watch_.emplace(port_.loop(), table.fd(), EPOLLIN, [this, &table](std::uint32_t) {
            table.read([this](const NeighbourTable::Event& event) { heard(event); });
        });
    } catch (const std::system_error& error) {
        table_.reset();
        log_warning("{}: watch_neighbours has no effect: {}", port_.name(), error.what());
    }
}

void NeighbourWatch::heard(const NeighbourTable::Event& event)
{
    ++events_;
    if (!event.lost)
        return;
    ++losses_;
    port_.store().drop(*event.lost);
}

void NeighbourWatch::describe(nlohmann::json& port) const
{
    if (!port_.config().watch_neighbours)
        return;
    port["signals"]["neighbours"] = table_ ? "live" : "off";
    port["neighbours"] = {{"entries", table_ ? table_->size() : 0}, {"events", events_}, {"losses", losses_}};
}

} // namespace sacache
