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
    void ask(SaRequest request, SaCall::Done done);
    // Nothing is called after this.
    void cancel();

    // Calls `ask_about` for each base LID, as a feed. A switch says how far the LIDs go, unless `may_ask_switch` is
    // false or the SA hides the switches. The walk then ends some way after the last LID passed to found_port().
    using AskAbout = std::function<void(Lid lid, std::size_t lids)>;
    void walk_lids(const AskAbout& ask_about, const std::function<void()>& drained, bool may_ask_switch = true);
    void found_port(Lid lid);
    // Where the last walk ended, if no switch said so.
    std::optional<Lid> guessed_top() const { return is_top_guessed_ ? std::optional(top_) : std::nullopt; }

private:
    void refill();

    ServedPort& port_;
    std::uint64_t lane_;
    SaCalls calls_{port_.sa(), Reason::warm};
    Lid top_{};
    bool is_top_guessed_ = false;
    Feed feed_;
    std::function<void()> drained_;
};

} // namespace sacache
