#include "publisher/change_watch.hpp"

#include "control.hpp"
#include "mad/notice.hpp"

namespace sacache {
namespace {

constexpr Millis sm_poll_interval = 1'000;
constexpr Millis agent_look_interval = 5'000;

} // namespace

ChangeWatch::ChangeWatch(SaPort& port, Callbacks callbacks)
    : port_(port), callbacks_(std::move(callbacks)), timer_(port.loop(), [this] { poll(); }), poll_(port.sa()),
      subscriptions_(port.sa())
{
    port_.device().on_request(UMAD_CLASS_SUBN_ADM,
                              [this](const ib_user_mad_t& header, MadView mad) { received_report(header, mad); });
}

void ChangeWatch::follow(const publish::PassResult& pass, std::uint64_t sa_key, bool wants_notices)
{
    switches_ = pass.switches;
    sa_key_ = sa_key;
    wants_notices_ = wants_notices;
    if (!sm_) {
        sm_ = pass.sm;
        sm_read_at_ = port_.loop().now();
        timer_.start_in(sm_poll_interval);
    }
    // A restarted SM has forgotten them, and another takes an identical one for the same.
    update_subscriptions(true);
}

void ChangeWatch::stop()
{
    timer_.cancel();
    poll_.cancel();
    wants_notices_ = false;
    update_subscriptions(false);
    port_.loop().run_until([this] { return subscriptions_.empty(); });
}

void ChangeWatch::poll()
{
    if (port_.reread_state(PKeys::none))
        callbacks_.changed();
    if (port_.loop().now() >= next_look_for_agent_)
        update_subscriptions(false);

    SaPacket query = SmInfoRecord::query(port_.state().sm_lid);
    store(query.sm_key, htobe64(sa_key_));
    poll_.start({query, port_.state().default_route(), 2'000, 10'000},
                [this, asked_at = publish::wall_now()](const SaReply& reply) { received_sm_info(reply, asked_at); });
}

void ChangeWatch::received_sm_info(const SaReply& reply, publish::WallTime asked_at)
{
    timer_.start_in(sm_poll_interval);
    const auto records = reply.succeeded() ? SmInfoRecord::in(reply.mad) : std::vector<SmInfoRecord>();
    // The SM that answers next may be a new one, whose count happens to fit.
    if (records.empty())
        return callbacks_.changed();

    const Millis now = port_.loop().now();
    const bool has_swept = publish::has_swept(*sm_, records[0], now - sm_read_at_, switches_);
    sm_ = records[0];
    sm_read_at_ = now;
    sweeps_ += has_swept;
    has_swept ? callbacks_.changed() : callbacks_.quiet(asked_at);
}

// Only one program on a port gets its Reports, and an agent needs them more: the sweep that raises a notice shows in
// ActCount within a second anyway.
void ChangeWatch::update_subscriptions(bool renews)
{
    next_look_for_agent_ = port_.loop().now() + agent_look_interval;
    const bool had_reports = report_agent_ >= 0;
    if (!wants_notices_ || Control::may_be_running()) {
        if (had_reports)
            send_subscriptions(false);
        return;
    }
    if (!had_reports)
        report_agent_ = port_.device().register_agent(UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, true,
                                                      std::uint64_t{1} << UMAD_METHOD_REPORT);
    if (report_agent_ >= 0 && (renews || !had_reports))
        send_subscriptions(true);
}

// The registration is given up last, so that an agent cannot subscribe before our request ends its subscription.
void ChangeWatch::send_subscriptions(bool subscribes)
{
    subscriptions_.cancel();
    for (const std::uint16_t trap : {UMAD_SM_GID_IN_SERVICE_TRAP, UMAD_SM_GID_OUT_OF_SERVICE_TRAP})
        subscriptions_.start({make_subscription(trap, subscribes), port_.state().default_route(), 300, 1'000},
                             [this, subscribes](const SaReply& reply) {
                                 is_subscribed_ = subscribes && reply.succeeded();
                                 if (!subscribes && subscriptions_.empty())
                                     port_.device().unregister_agent(std::exchange(report_agent_, -1));
                             });
}

void ChangeWatch::received_report(const ib_user_mad_t& header, MadView mad)
{
    if (mad.method() != UMAD_METHOD_REPORT || Lid{be16toh(header.addr.lid)} != port_.state().sm_lid)
        return;
    port_.sa().respond(header, make_report_response(mad));
    if (const auto notice = Notice::in(mad); notice && !notice->gid.is_multicast()) {
        ++notices_;
        callbacks_.changed();
    }
}

} // namespace sacache
