#pragma once

#include "integration/chaos/differential/results.hpp"
#include "integration/chaos/differential/workload.hpp"
#include "support/fake/fake_fabric.hpp"

#ifdef HAS_IBACM_RIG
#include "integration/ibacm/daemon.hpp"
#endif

namespace sacache::test {

// What reached a host's SA.
struct Load {
    // Single path queries and ClassPortInfo, and requests for a table.
    size_t queries = 0;
    std::map<Duration, size_t> queries_by_phase; // By its start.
    size_t table_records = 0;
    // Joins, leaves, member queries and subscriptions.
    size_t upkeep = 0;
};

enum class Cache { none, without_ibacm, with_ibacm };

// A host with an SA of its own, on which the programs of a workload run.
class TestedHost {
public:
    // Returns when all programs are ready.
    TestedHost(const Workload& workload, unsigned seed, Cache cache);
    ~TestedHost();
    TestedHost(const TestedHost&) = delete;
    TestedHost& operator=(const TestedHost&) = delete;

    void start(Clock::time_point time) { results_.start = time; }
    void restart_sa();
    // Starts a successor.
    void kill(int seat, Duration at);
    void signal_agent(int number);
    // How long the agent has waited for a core since the last call.
    Duration take_agent_wait();
    // Throws if a program has ended or printed anything. Notes memberships that the SA has lost.
    void check();
    // Every request has been made and answered.
    bool is_finished() const;

    const Result& result(size_t index) const { return results_.of.at(index); }
    Load load();
    std::vector<std::string> evictions();
    // The SA's own answer, unseen by the gate.
    Bytes ask_sa(const Request& request) { return rig_.ask_sa(request); }

private:
    void start_player(int seat, Duration from);
    Fault on_request(const umad_sa_packet& request);
    uint8_t held(int group) const;
    void note_eviction(int group, uint8_t bits, const std::string& how);

    const Workload& workload_;
    unsigned seed_;
    Cache cache_;
    // The driver's thread uses these three under the rig's lock, so they outlive the rig.
    Load load_;
    std::map<int, std::string> evictions_; // The first of each group.
    // The JoinState bits that the SA has not had since it restarted.
    std::array<uint8_t, Board::groups> forgotten_{};
    FakeFabric rig_{{.hosts = workload_hosts}};
    Board& board_ = Board::map(rig_.directory());
    Results& results_ = Results::map(rig_.directory());
    Process* agent_ = nullptr;
    Duration agent_wait_{};
#ifdef HAS_IBACM_RIG
    std::optional<Ibacm> ibacm_;
#endif
    std::array<std::optional<Process>, seats.size()> players_;
};

} // namespace sacache::test
