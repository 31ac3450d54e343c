#include "agent/published/acceptance.hpp"

namespace sacache::published {

Offer::Offer(publish::Manifest signed_manifest, Millis now, publish::WallTime wall)
    : manifest(std::move(signed_manifest)), is_from_future(pass().confirmed_at > wall + clock_tolerance)
{
    // A manifest that is ahead of our clock shows that the publisher's is, by at least that much.
    const publish::WallTime publishers_now = std::max(wall, pass().confirmed_at);
    asked_at = now - (publishers_now - pass().generation);
    confirmed_at = now - (publishers_now - pass().confirmed_at);
}

void Acceptance::flushed(Millis now)
{
    flushed_at_ = now;
    confirmed_before_flush_ = latest_confirmation_;
}

void Acceptance::saw(const Offer& offer)
{
    if (!offer.is_from_future)
        latest_confirmation_ = std::max(latest_confirmation_, offer.pass().confirmed_at);
}

Acceptance::Verdict Acceptance::judge(const Offer& offer, Millis now, Millis max_age) const
{
    const publish::Pass& pass = offer.pass();
    if (offer.is_from_future)
        return Verdict::from_future;
    if (now - offer.asked_at >= max_age)
        return Verdict::too_old;
    // Another publisher's older generation is as good, if it was still right when the newer one was made.
    if (pass.confirmed_at < installed_)
        return Verdict::superseded;
    if (pass.generation <= contradicted_)
        return Verdict::contradicted;
    if (offer.confirmed_at < flushed_at_ || pass.confirmed_at <= confirmed_before_flush_)
        return Verdict::before_flush;
    return may_serve(offer.confirmed_at, now) ? Verdict::accepted : Verdict::unconfirmed;
}

const char* Acceptance::text_of(Verdict verdict)
{
    switch (verdict) {
    case Verdict::from_future:
        return "the manifest is dated in the future, so the clock of the publisher or of this host is wrong";
    case Verdict::too_old:
        return "the generation is older than max_age: the publisher has stopped, or its clock or this host's is wrong";
    case Verdict::superseded:
        return "it has an older generation than one that this host has had";
    case Verdict::contradicted:
        return "an audit found that the SA contradicts this generation; waiting for the next";
    case Verdict::before_flush:
        return "the generation dates from before the last flush or restart of the SM; waiting for the publisher";
    case Verdict::unconfirmed:
        return "changes since the publisher last confirmed this generation may have been missed: it has stopped, or "
               "its clock or this host's is wrong";
    default:
        return "";
    }
}

} // namespace sacache::published
