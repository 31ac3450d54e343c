#pragma once

#include "base/clock.hpp"
#include "proto/cm_messages.hpp"

#include <map>
#include <random>
#include <set>
#include <vector>

namespace sacache {

// Which process each CM message of a port belongs to. No I/O.
//
// Processes choose Communication IDs without knowing of each other. So each connection gets another for the wire,
// unique on the port and hard to guess, and the two are exchanged in every message that passes.
class CmDemux {
public:
    struct Owner {
        // Never zero.
        std::uint64_t id = 0;
        uid_t user = 0;
    };
    struct Listen {
        Owner owner;
        CmListen listen;
        std::uint64_t requests = 0;
    };
    // At most one of the two is set.
    struct Outcome {
        std::uint64_t deliver_to = 0;
        std::optional<CmMad> reply;
    };
    struct Counts {
        std::uint64_t delivered = 0;
        std::uint64_t rejected = 0;
        // From the wire, and from a process, for no connection of theirs.
        std::uint64_t strays = 0;
        std::uint64_t refused_sends = 0;
    };

    // After its last message, a connection that is ending is kept for retransmissions, and one that is not yet
    // accepted for its answer.
    static constexpr Millis closing_time = 60'000;
    static constexpr Millis opening_time = 600'000;

    explicit CmDemux(std::uint64_t seed, std::size_t routes_for_user = 1 << 18)
        : random_(seed), routes_for_user_(routes_for_user)
    {
    }

    CmResult listen(const Owner& owner, const CmListen& listen, std::size_t max_per_user);
    // The connections that it accepted go on.
    CmResult unlisten(std::uint64_t owner, std::int32_t handle);
    void forget(std::uint64_t owner);

    // Both rewrite the MAD for its receiver.
    Outcome from_wire(CmMad& mad, Lid source, Millis now);
    // False if it must not be sent.
    bool from_process(const Owner& owner, CmMad& mad, Lid destination, Millis now);
    void expire(Millis now);

    const std::vector<Listen>& listens() const { return listens_; }
    std::size_t route_count() const { return routes_.size(); }
    std::map<std::uint64_t, std::size_t> routes_by_owner() const;
    const Counts& counts() const { return counts_; }

private:
    // Who asked for a connection. SIDR has IDs of its own.
    using Waiter = std::tuple<Lid, CommId, bool>;
    // The owner and its ID.
    using Local = std::tuple<std::uint64_t, CommId, bool>;

    struct Route {
        // A request that is settled, by a REJ or a SIDR_REP, may still be retransmitted.
        enum class Phase { opening, open, settled, disconnecting };

        Owner owner;
        bool is_sidr = false;
        bool is_passive = false;
        CommId wire_id{};
        // Each is zero until its side has sent a message.
        CommId own_id{};
        CommId peer_id{};
        Lid peer{};
        // Of the request, to tell a retransmission from a new use of its ID.
        std::uint64_t fingerprint = 0;
        Phase phase = Phase::opening;
        Millis expires_at = forever;

        bool is_ending() const { return phase > Phase::open; }
        Waiter waiter() const { return {peer, peer_id, is_sidr}; }
        Local local() const { return {owner.id, own_id, is_sidr}; }
    };

    Outcome take_request(const CmMad& request, Lid source, Millis now);
    Route* route_from_wire(const CmMad& mad, Lid source);
    Route* route_of_request(const Owner& owner, const CmMad& request, Lid destination);
    Route* route_from_process(const Owner& owner, const CmMad& mad, Lid destination);
    Route* add(Route route);
    void remove(CommId wire_id);
    void note(Route& route, const CmMad& mad, Millis now);

    std::mt19937 random_;
    std::size_t routes_for_user_;
    std::vector<Listen> listens_;
    std::map<CommId, Route> routes_;
    // Where an ID has been used again, these name the newer route.
    std::map<Waiter, Route*> by_waiter_;
    std::map<Local, Route*> by_local_;
    std::set<std::pair<std::uint64_t, CommId>> by_owner_;
    std::set<std::pair<Millis, CommId>> by_expiry_;
    std::map<uid_t, std::size_t> routes_of_user_;
    Counts counts_;
};

} // namespace sacache
