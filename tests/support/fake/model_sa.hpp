#pragma once

#include "support/fake/packet.hpp"
#include "support/fake/subnet.hpp"

#include <map>
#include <optional>
#include <unordered_map>

namespace sacache::test {

// OpenSM's SA for a subnet with LMC 0, without I/O: paths, node names, multicast members and subscriptions.
// Whatever it does not model, it refuses as unsupported. A test compares its answers with OpenSM's.
class ModelSa {
public:
    struct Report {
        size_t subscriber;
        Bytes packet;
    };

    // Ports are named by their index in `destinations`; tables list them in that order.
    ModelSa(std::vector<Destination> destinations, size_t sm);

    // The response as the SA hands it to its kernel: an RMPP header has only its active flag.
    Bytes answer(size_t requester, const umad_sa_packet& request);
    std::vector<Report> take_reports();

    const Destination& destination(size_t index) const { return destinations_.at(index); }
    // Raises trap 64 or 65.
    void set_up(size_t index, bool up);
    // Like a change of QoS, raises no trap.
    void set_sl(size_t index, uint8_t sl) { destinations_.at(index).sl = sl; }
    // Like a QoS policy, gives consecutive ServiceIDs different SLs.
    void vary_sl_by_service_id() { sl_varies_ = true; }
    // Forgets all groups and subscriptions, and will assign the same MGIDs again.
    void restart();

    // When the only full member of a group holds JoinState 9 and leaves bit 1, OpenSM drops both bits and leaks the
    // group. The model does so only after this call.
    void mimic_group_leak() { leaks_groups_ = true; }
    // Unlike OpenSM, puts the query's ServiceID into each path from now on.
    void echo_service_ids() { echoes_service_ids_ = true; }

    // 0 if there is no such group.
    uint16_t mlid(const RawGid& mgid) const;
    uint8_t join_state(const RawGid& mgid, size_t port) const;
    size_t group_count() const { return groups_.size(); }
    bool subscribed(size_t port, uint16_t trap) const;

private:
    struct Group {
        umad_sa_mcmember_record record;
        std::map<size_t, uint8_t> states;
        int full_members = 0;
    };

    Bytes paths(const umad_sa_packet& request) const;
    Bytes nodes(const umad_sa_packet& request) const;
    Bytes join(const umad_sa_packet& request);
    Bytes leave(const umad_sa_packet& request);
    Bytes members(const umad_sa_packet& request) const;
    Bytes subscribe(size_t requester, const umad_sa_packet& request);
    Bytes subscriptions(const umad_sa_packet& request) const;

    Group& create_group(umad_sa_mcmember_record record, uint64_t mask, const Destination& creator);
    std::optional<size_t> find_by_gid(const RawGid& gid) const;
    std::optional<size_t> find_by_lid(__be16 lid) const;
    void raise_trap(uint16_t trap, const RawGid& gid);

    std::vector<Destination> destinations_;
    size_t sm_;
    std::unordered_map<uint64_t, size_t> by_guid_;
    std::unordered_map<uint16_t, size_t> by_lid_;
    std::map<RawGid, Group> groups_;
    std::map<std::pair<size_t, uint16_t>, InformInfo> subscriptions_;
    std::vector<Report> reports_;
    uint32_t assigned_mgids_ = 0;
    bool sl_varies_ = false;
    bool leaks_groups_ = false;
    bool echoes_service_ids_ = false;
};

} // namespace sacache::test
