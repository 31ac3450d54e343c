// The part of Port that answers requests taken by plug-ins.
#include "switch/port.hpp"

#include "base/thread_guards.hpp"

#include <new>

namespace sacache {

Port::Pending::Pending(Port& on, const Outgoing& request)
    : port(on), header(request.header), transaction(transaction_of(request))
{
    constexpr Millis when_none_is_given = 1'000;
    constexpr Millis max_tries = 1 << 20;
    submission.mad = load<SaPacket>(request.mad.bytes().data());
    submission.address = header.addr;
    // The kernel takes both numbers as unsigned, so -1 is about 50 days.
    submission.timeout = header.timeout_ms ? header.timeout_ms : when_none_is_given;
    submission.budget = submission.timeout * std::min(Millis{header.retries} + 1, max_tries);
}

void Port::Pending::use_wire()
{
    port.resend(outgoing());
    follow_on_wire();
}

void Port::Pending::follow_on_wire()
{
    link.unlink();
    turn.reset();
    is_on_wire = true;
    if (!change || !port.expects_response(outgoing())) {
        delete this;
        return;
    }
    // The program may never have read the response to an earlier request with this TID.
    if (const auto earlier = port.followed_.find(transaction); earlier != port.followed_.end())
        delete &*earlier;
    port.followed_.insert(*this);
}

void Port::Pending::on_end(const SaReply& reply)
{
    if (!is_on_wire && !(reply.is_answered() && port.respond(outgoing(), reply.mad.bytes())))
        port.time_out(outgoing());
    delete this;
}

Plugin::Verdict Port::submit(const Outgoing& request, const std::optional<MembershipChange>& change)
{
    using Verdict = Plugin::Verdict;
    const ErrnoCancelGuard errno_guard;
    auto* pending = new (std::nothrow) Pending(*this, request);
    if (!pending && change) {
        // On the wire, a leave could evict the group's other holders.
        MembershipChange(*change).timed_out();
        time_out(request);
    }
    if (!pending)
        return change ? Verdict::taken : Verdict::pass;

    pending->change = change;
    const bool was_idle = pending_.empty();
    pending_.insert(*pending);
    stop_repeating();
    // A thread that is asleep already, or waits outside our calls, will not read the agent's answer.
    const bool has_reader = !somebody_may_wait() || start_pump();
    const Resolver::Way way = has_reader ? resolver_->submit(*pending) : resolver_->bypass_agent(*pending, false);
    if (way == Resolver::Way::agent && was_idle && pump_.is_running())
        pump_.wake();
    // A program that sends without waiting may not call again soon, and on the wire its requests would have left.
    const bool is_unsent = forwarder().has_unsent();
    if (way == Resolver::Way::agent && (change ? is_unsent || !was_idle : is_unsent && !was_idle) && !start_pump())
        forwarder().abandon_unsent();
    if (way != Resolver::Way::wire)
        return Verdict::taken;
    // A leave must be sent while it has its turn. The rest is left to umad_send, which can report a failure.
    const bool is_leave = change && !change->is_join();
    is_leave ? pending->use_wire() : pending->follow_on_wire();
    return is_leave ? Verdict::taken : Verdict::pass;
}

bool Port::respond(const Outgoing& request, Bytes response)
{
    if (!expects_response(request))
        return true;
    MadBuffer* buffer = queue_.reserve(response.size());
    if (!buffer)
        return false;
    std::memcpy(buffer->mad(), response.data(), response.size());
    respond(request, *buffer);
    return true;
}

// The send comes back: its own header, and the MAD's.
void Port::time_out(const Outgoing& request)
{
    MadBuffer* buffer = request.header.timeout_ms != 0 ? queue_.reserve(mad_header_size) : nullptr;
    if (!buffer)
        return;
    buffer->header = request.header;
    buffer->header.status = ETIMEDOUT;
    std::memcpy(buffer->mad(), request.mad.bytes().data(), mad_header_size);
    set_tid(buffer->mad(), agents_[request.header.agent_id].kernel_tid, request.mad.tid());
    deliver(*buffer);
}

void Port::count_passed(const Outgoing& request, bool was_given_back)
{
    client().sync(coarse_now());
    const std::uint32_t agent = request.header.agent_id;
    const bool is_answerable = request.mad.bytes().size() == mad_size && is_sa_agent(agent) &&
                               expects_response(request) &&
                               (request.mad.method() != UMAD_SA_METHOD_GET_TABLE || gets_whole_tables(agent));
    resolver_->count_passed({.mad = request.mad,
                             .route = client().port().route_to_sa(request.header.addr).value_or(Route{}),
                             .transaction = expects_response(request) ? logged_transaction_of(request) : 0,
                             .flags = (was_given_back ? unsigned{LogEntry::given_back} : 0) |
                                      (is_answerable ? 0 : unsigned{LogEntry::unanswerable})});
}

void Port::resend(const Outgoing& request)
{
    const ErrnoCancelGuard errno_guard;
    const ib_user_mad_t& header = request.header;
    const std::size_t length = std::min(request.mad.bytes().size(), mad_size);
    alignas(ib_user_mad_t) std::uint8_t buffer[sizeof header + mad_size];
    store(buffer, header);
    std::memcpy(buffer + sizeof header, request.mad.bytes().data(), length);

    count_passed(request, true);
    // The program was told that its send succeeded, so it must get something back.
    if (transport().send(id(), static_cast<int>(header.agent_id), buffer, static_cast<int>(length),
                         static_cast<int>(header.timeout_ms), static_cast<int>(header.retries)) != 0)
        time_out(request);
}

} // namespace sacache
