#pragma once

#include "agent/core/served_port.hpp"

namespace sacache {

// A series of queries, of which few are at the SA at one time. Destroying it cancels those.
class PacedQueries {
public:
    // Called whenever there is room. It asks one more query, or returns false if it has none.
    using Feed = std::function<bool()>;

    PacedQueries(ServedPort& port, std::uint64_t lane) : port_(port), lane_(lane) {}

    // `drained` is called when the feed has no more and all are answered. It alone may destroy this object.
    void run(Feed feed, std::function<void()> drained);
    // From the feed, from another query's `done`, or before run().
    void ask(const SaPacket& mad, Route route, SaCall::Done done, Millis timeout = SaRequest{}.timeout);
    // Nothing is called after this.
    void cancel();

    // Asks how far the fabric's LIDs go, and then calls `ask_about` for each base LID, as a feed.
    void walk_lids(const std::function<void(Lid lid, std::size_t lids)>& ask_about,
                   const std::function<void()>& drained);

private:
    void refill();

    ServedPort& port_;
    std::uint64_t lane_;
    SaCalls calls_{port_.sa()};
    Feed feed_;
    std::function<void()> drained_;
};

} // namespace sacache
