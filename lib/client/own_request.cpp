#include "client/own_request.hpp"

namespace sacache {

void OwnRequest::start(Resolver& resolver, SaEngine& engine, Resolver::Way way)
{
    resolver_ = &resolver;
    wire_ = &engine;
    is_for_agent_ = way != Resolver::Way::wire;
    const PortState& port = resolver.client().port();
    submission.address = port.address_of_sa(port.default_route()).value_or(ib_mad_addr_t{});
    set_timeouts(precise_now());
    if (way == Resolver::Way::wire || resolver.submit(*this) == Resolver::Way::wire)
        use_wire();
}

void OwnRequest::cancel()
{
    Forwarded::cancel();
    SaTransaction::cancel();
}

void OwnRequest::use_wire()
{
    const Millis now = precise_now();
    set_timeouts(now);
    const auto flags =
        static_cast<unsigned>((is_for_agent_ ? LogEntry::given_back : 0) | (is_turned_off ? LogEntry::off : 0) |
                              (submission.flags & Submission::refresh ? LogEntry::refresh : 0));
    resolver_->count_passed({MadView(submission.mad), resolver_->client().port().default_route(), transaction(), flags,
                             submission.max_age});
    wire_->enqueue(*this,
                   {.mad = submission.mad,
                    .timeout = wire_retries ? submission.budget : submission.timeout,
                    .budget = due - now,
                    .retry_when_busy = (submission.flags & Submission::retry_when_busy) != 0,
                    .send_only_once = send_only_once,
                    .backs_off = false},
                   now);
}

void OwnRequest::on_reply(SaReply reply)
{
    resolver_->client().log_ended(transaction(), reply);
    finish(reply);
}

void OwnRequest::set_timeouts(Millis now)
{
    submission.budget = std::max<Millis>(due - now, 1);
    submission.timeout = send_only_once ? submission.budget : std::min(submission.budget, try_timeout);
}

} // namespace sacache
