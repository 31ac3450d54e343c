#include "agent/core/sa_client.hpp"

#include "agent/core/send_deadline.hpp"
#include "mad/text.hpp"

#include <nlohmann/json.hpp>
#include <stdexcept>

namespace sacache {

void LatencyHistogram::add(double seconds)
{
    ++counts[std::ranges::lower_bound(bounds_s, seconds) - bounds_s.begin()];
    sum_s += seconds;
}

SaClient::SaClient(EventLoop& loop, Device& device, const PortState& port, std::uint32_t max_outstanding)
    : loop_(loop), device_(device), port_(port), sender_(device), engine_(max_outstanding), timer_(loop, [this] {
          engine_.advance(loop_.now());
          schedule();
      })
{
    if (const int error = sender_.start())
        throw std::runtime_error("cannot register for the SA class on port " + name_of(port) + ": " +
                                 std::strerror(-error));
    device.on_response(UMAD_CLASS_SUBN_ADM, [this](const ib_user_mad_t& header, MadView mad) {
        sender_.received(header);
        const bool is_from_sa = header.status == 0 && Lid{be16toh(header.addr.lid)} == port_.sm_lid;
        if (is_from_sa) {
            ++outcomes_.responses;
            outcomes_.answered_at = loop_.now();
            outcomes_.timeouts_in_a_row = 0;
        }
        if (header.status != 0 || is_from_sa)
            engine_.received(header, mad, loop_.now());
        schedule();
    });
}

void SaClient::set_max_outstanding(std::uint32_t count)
{
    engine_.set_max_outstanding(count);
    schedule();
}

void SaClient::respond(const ib_user_mad_t& request, const SaPacket& response)
{
    ib_mad_addr_t to = request.addr;
    to.qkey = htobe32(UMAD_QKEY);
    if (sender_.send_to(static_cast<int>(request.agent_id), port_, to, bytes_of(response), 0) == 0 && listener_)
        listener_->sent({response}, {Reason::subscription});
}

int SaClient::transmit(const SaRequest& request, Millis timeout, const Cause& cause)
{
    const int error = sender_.send(port_, request, timeout);
    mads_sent_ += error == 0;
    if (error == 0 && listener_)
        listener_->sent(request, cause);
    return error;
}

void SaClient::count(const SaReply& reply)
{
    if (reply.error == -ETIMEDOUT && reply.times_sent > 0) {
        ++outcomes_.timeouts;
        outcomes_.last_timeout_at = loop_.now();
        if (outcomes_.timeouts_in_a_row++ == 0)
            outcomes_.first_timeout_at = loop_.now();
    }
    // The engine itself ends a request with these two.
    const bool is_unsendable = reply.is_unsendable() && reply.error != -EAGAIN && reply.error != -ECANCELED;
    const std::uint16_t status = reply.is_answered() ? reply.mad.status() : 0;
    outcomes_.errors += is_unsendable || (status != 0 && status != sa_status(UMAD_SA_STATUS_NO_RECORDS));
}

void SaClient::describe(nlohmann::json& port) const
{
    const auto seconds_since = [this](std::optional<Millis> then) {
        return then ? nlohmann::json(static_cast<double>(loop_.now() - *then) / 1000) : nlohmann::json();
    };
    const auto while_silent = [&](Millis then) {
        return outcomes_.timeouts_in_a_row ? seconds_since(then) : nlohmann::json();
    };
    port.update(nlohmann::json{
        {"sa_queries", mads_sent_},
        {"sa_timeouts", outcomes_.timeouts},
        {"sa_errors", outcomes_.errors},
        {"sa_timeouts_in_a_row", outcomes_.timeouts_in_a_row},
        {"sa_first_timeout_age_s", while_silent(outcomes_.first_timeout_at)},
        {"sa_last_timeout_age_s", while_silent(outcomes_.last_timeout_at)},
        {"sa_last_answer_age_s", seconds_since(outcomes_.answered_at)},
        {"latency", {{"bounds_s", latency_.bounds_s}, {"counts", latency_.counts}, {"sum_s", latency_.sum_s}}},
    });
}

void SaCall::start(const SaRequest& request, Done done, SendBy send_by)
{
    done_ = std::move(done);
    send_by_ = std::move(send_by);
    client_.engine_.start(*this, request, client_.loop_.now());
    client_.schedule();
}

void SaCall::add_waiter(Millis deadline, Millis timeout)
{
    client_.engine_.add_waiter(*this, deadline, timeout, client_.loop_.now());
    client_.schedule();
}

void SaCall::cancel()
{
    if (!is_pending())
        return;
    SaTransaction::cancel();
    client_.schedule();
}

int SaCall::transmit(const SaRequest& request, Millis timeout)
{
    const Millis send_by = send_by_ ? send_by_() : forever;
    if (send_by == 0)
        return -ECANCELED;
    std::optional<SendDeadline> deadline;
    if (send_by != forever)
        deadline.emplace(client_.device_, send_by);
    if (!was_sent())
        asked_at_ = coarse_now();
    sent_at_ = std::chrono::steady_clock::now();
    return client_.transmit(request, timeout,
                            was_sent() ? Cause{.reason = Reason::retry, .user = cause_.user} : cause_);
}

void SaCall::on_reply(SaReply reply)
{
    const std::chrono::nanoseconds latency = std::chrono::steady_clock::now() - sent_at_;
    if (reply.is_answered())
        client_.latency_.add(std::chrono::duration<double>(latency).count());
    if (client_.listener_)
        client_.listener_->ended(request(), cause_, reply, latency.count());
    client_.count(reply);
    reply.asked_at = asked_at_;
    std::exchange(done_, nullptr)(reply);
}

void SaCalls::start(const SaRequest& request, SaCall::Done done, SaCall::SendBy send_by,
                    const std::optional<Cause>& cause)
{
    const auto call = calls_.emplace(calls_.end(), client_);
    call->set_cause(cause.value_or(Cause{reason_}));
    const auto leave_set = [this, call, done = std::move(done)](const SaReply& reply) {
        calls_.erase(call);
        done(reply);
    };
    call->start(request, leave_set, std::move(send_by));
}

std::string failure_of(const SaReply& reply)
{
    switch (-reply.error) {
    case 0:
        return "the SA refused, with status " + to_hex(reply.mad.status(), 4);
    case ETIMEDOUT:
        return "the SA did not answer";
    case ENETDOWN:
        return "the port is down";
    case ENOKEY:
        return "the port is not in that partition";
    default:
        return std::string("cannot send to the SA: ") + std::strerror(-reply.error);
    }
}

} // namespace sacache
