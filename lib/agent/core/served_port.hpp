#pragma once

#include "agent/core/access.hpp"
#include "agent/core/port_monitor.hpp"
#include "agent/core/sa_client.hpp"
#include "agent/core/service.hpp"
#include "agent/core/store.hpp"
#include "base/delays.hpp"

#include <typeinfo>

namespace sacache {

// What all ports share. It outlives them.
struct AgentContext {
    EventLoop& loop;
    // Replaced in place by a reload.
    const Config& config;
    // The run directory. If it is removed and made again, the descriptor keeps its number.
    int directory;
    const char* directory_path;
};

// One port of the host, with the parts that its services work with.
class ServedPort {
public:
    // Throws std::runtime_error.
    ServedPort(const AgentContext& context, const PortState& state);
    ~ServedPort();

    // Makes a T(*this, arguments...). A service may refer to those added before it.
    template <class T, class... Arguments>
    T& add(Arguments&&... arguments)
    {
        return static_cast<T&>(
            *services_.emplace_back(std::make_unique<T>(*this, std::forward<Arguments>(arguments)...)));
    }
    // Null if the port has none. A dynamic_cast of each service would slow the kernel's queries by a tenth.
    template <class T>
    T* find() const
    {
        static_assert(std::is_final_v<T>);
        for (const auto& each : services_)
            if (Service& service = *each; typeid(service) == typeid(T))
                return static_cast<T*>(&service);
        return nullptr;
    }
    const std::vector<std::unique_ptr<Service>>& services() const { return services_; }
    template <class Hook, class... Arguments>
    void tell_services(Hook hook, Arguments&... arguments) const
    {
        for (const auto& service : services_)
            (*service.*hook)(arguments...);
    }

    EventLoop& loop() const { return context_.loop; }
    const Config& config() const { return context_.config; }
    const PortState& state() const { return state_; }
    std::string name() const { return name_of(state_); }
    Device& device() { return device_; }
    const Transport& transport() const { return device_.transport(); }
    SaClient& sa() { return sa_; }
    Store& store() { return store_; }
    bool has_port_events() const { return monitor_.has_events(); }
    // The run directory, and the access to it that matches the umad device's.
    const FileAccess& file_access() const { return file_access_; }

    Rights rights_of(const Peer& peer) const { return device_access().rights_of(peer); }
    // What the policy says of this caller's query.
    Decision decide(const Caller& caller, const QueryKey& key) const;
    // An `observe` rule leaves nobody to be served, so nothing is to be fetched ahead.
    bool only_observes() const;

    // Called by the service that learns of the change. Both drop from the store, and then tell all services.
    void notice(const Notice& notice);
    void reset(const char* cause);
    // Bounds the age of all that is served.
    void limit_age(Millis limit);
    // Has those users' programs log their hits.
    void trace_hits_of(const TracedUsers& users);

    // A query of the agent's own that the SA is to trust; unchanged if there is no key. No caller may see more of the
    // answer than the SA would have shown without the key.
    SaPacket with_sa_key(SaPacket query) const
    {
        sacache::store(query.sm_key, htobe64(sa_key_));
        return query;
    }
    void set_sa_key(std::uint64_t key) { sa_key_ = key; }

    void attach(Connection& connection) { connections_.insert(&connection); }
    void detach(Connection& connection);
    const std::set<Connection*>& connections() const { return connections_; }
    Stats total() const;
    // Changes whenever a client has made a request.
    std::uint64_t lookups() const;
    // For the lookups that reach the agent without a connection.
    Stats& stats_of(Origin origin) { return past_[raw(origin)]; }

    // Bounds the queries that nobody has asked for. `cost` is in single queries. It is paid with a credit that comes
    // back after max_age, for which the caller keeps `credit_at`, or else out of the queries that the cache has saved.
    bool can_pay(std::uint64_t cost, Millis credit_at) const;
    bool pay(std::uint64_t cost, Millis& credit_at);

    void reconfigure();
    // Once a second. Throws std::system_error if the table cannot be kept.
    void tick();
    bool has_duties() const { return std::ranges::any_of(services_, &Service::has_duties); }
    nlohmann::json describe(const Peer& peer) const;

private:
    DeviceAccess device_access() const { return {device_.path(), config().path_readers}; }
    // Returns the access for the table and the replicas.
    FileAccess follow_devices();
    Policy current_policy() const;
    std::array<Stats, origin_names.size()> stats_by_origin() const;

    AgentContext context_;
    PortState state_;
    Millis age_limit_ = forever;
    TracedUsers traced_;
    // Of audit_interval, in thousandths. It differs between hosts, so that they do not audit in step.
    Millis audit_share_ = loop().jitter(800, 950);
    Device device_;
    FileAccess file_access_;
    SaClient sa_;
    Store store_;
    PortMonitor monitor_;
    std::set<Connection*> connections_;
    // The counts of the connections that have ended, by origin.
    std::array<Stats, origin_names.size()> past_{};
    std::uint64_t resets_ = 0;
    std::uint64_t savings_spent_ = 0;
    std::uint64_t sa_key_ = 0;
    std::vector<std::unique_ptr<Service>> services_;
};

} // namespace sacache
