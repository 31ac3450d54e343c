#pragma once

#include "publish/format.hpp"

namespace sacache::published {

// A manifest with a good signature, and its times on the host's monotonic clock.
struct Offer {
    // How far a publisher's clock may be ahead of a host's. One that is behind only makes paths seem older.
    static constexpr Millis clock_tolerance = 5'000;

    Offer(publish::Manifest signed_manifest, Millis now, publish::WallTime wall);

    const publish::Pass& pass() const { return manifest.pass; }

    publish::Manifest manifest;
    Millis asked_at;
    Millis confirmed_at;
    bool is_from_future;
};

// Decides which generations a port may install, and for how long it may serve one. No I/O.
//
// A publisher vouches for its generation up to Pass::confirmed_at, and the port's notices do so from when it has had
// them. If there is a gap between the two, the generation is served no longer than any answer is without notices.
class Acceptance {
public:
    static constexpr Millis max_gap = 30'000;

    // Until `now` a change may have gone unseen: there were no notices, or a newer generation has been made.
    void doubt(Millis now) { doubted_at_ = std::max(doubted_at_, now); }
    // The cache was flushed, as after a restart of the SM. Nothing counts that was confirmed before.
    void flushed(Millis now);
    void saw(const Offer& offer);
    void installed(publish::WallTime generation) { installed_ = std::max(installed_, generation); }
    // The SA has contradicted the generation that was installed last.
    void contradicted() { contradicted_ = installed_; }

    enum class Verdict { accepted, from_future, too_old, superseded, contradicted, before_flush, unconfirmed };
    Verdict judge(const Offer& offer, Millis now, Millis max_age) const;
    // A sentence for any verdict but the first.
    static const char* text_of(Verdict verdict);

    bool has_gap(Millis confirmed_at) const { return confirmed_at < doubted_at_; }
    bool may_serve(Millis confirmed_at, Millis now) const
    {
        return !has_gap(confirmed_at) || now - confirmed_at < max_gap;
    }

private:
    Millis doubted_at_ = -forever;
    Millis flushed_at_ = -forever;
    // These four are on the publishers' clocks.
    publish::WallTime latest_confirmation_ = 0;
    publish::WallTime confirmed_before_flush_ = 0;
    publish::WallTime installed_ = 0;
    publish::WallTime contradicted_ = 0;
};

} // namespace sacache::published
