#pragma once

#include "agent/cm/demux.hpp"
#include "agent/core/served_port.hpp"

namespace sacache {

// Owns the port's CM class while processes use the CM plug-in, and carries their MADs to and from the wire.
class CmDispatcher final : public Service {
public:
    explicit CmDispatcher(ServedPort& port);

    bool handle(Connection& connection, const Message& message) override;
    bool control(Connection& connection, std::uint64_t id, const nlohmann::json& request) override;
    void disconnected(Connection& connection) override;
    void tick() override;
    bool has_duties() const override { return !members_.empty(); }
    void describe(nlohmann::json& port) const override;

private:
    // What the kernel would not take yet, and how often the first of them has been tried.
    struct Backlog {
        std::deque<CmDelivery> deliveries;
        int tries = 0;
    };

    static CmDemux::Owner owner_of(const Connection& connection) { return {connection.id(), connection.peer().user}; }

    CmResult claim(Connection& connection);
    void send_for(const Connection& connection, const CmDelivery& delivery);
    void received(const ib_user_mad_t& header, MadView view);
    void transmit(std::uint64_t sender, CmDelivery delivery);
    bool drain(Backlog& backlog);
    void send_waiting();

    ServedPort& port_;
    CmDemux demux_;
    // The connections that have claimed the class.
    std::map<std::uint64_t, Connection*> members_;
    int agent_ = -1;
    bool was_taken_ = false;
    Millis needed_at_ = 0;
    // By sender, so that one whose MADs are bad delays no other. The agent itself is zero.
    std::map<std::uint64_t, Backlog> waiting_;
    Timer retry_;
};

} // namespace sacache
