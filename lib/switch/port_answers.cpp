// The part of Port that answers requests taken by plug-ins.
#include "switch/port.hpp"

#include "base/thread_guards.hpp"
#include "umad/real_umad.hpp"

#include <new>

namespace sacache {
namespace {

// The kernel takes both numbers as unsigned, so -1 is about 50 days.
void set_timeouts(Submission& submission, const ib_user_mad_t& header)
{
    constexpr Millis when_none_is_given = 1'000;
    constexpr Millis max_tries = 1 << 20;
    submission.timeout = header.timeout_ms ? header.timeout_ms : when_none_is_given;
    submission.budget = submission.timeout * std::min(Millis{header.retries} + 1, max_tries);
}

} // namespace

bool Port::forward(Plugin& plugin, const Outgoing& request, MessageType type, std::uint32_t flags, std::uint64_t token,
                   std::uint64_t serial)
{
    const ErrnoCancelGuard errno_guard;
    // A thread that is asleep already, or waits outside our calls, will not read the answer.
    if (request.mad.bytes().size() != mad_size || (somebody_may_wait() && !start_pump()))
        return false;
    auto* pending = new (std::nothrow) Pending;
    if (!pending)
        return false;
    pending->type = type;
    pending->submission = {.mad = load<SaPacket>(request.mad.bytes().data()),
                           .address = request.header.addr,
                           .flags = flags,
                           .token = token,
                           .serial = serial};
    set_timeouts(pending->submission, request.header);
    pending->plugin = &plugin;
    pending->header = request.header;
    pending->transaction = transaction_of(request);

    if (!forwarder_->submit(*pending)) {
        delete pending;
        return false;
    }
    pending_.insert(*pending);
    if (pending_.size() == 1 && pump_.is_running())
        pump_.wake();
    return true;
}

bool Port::respond(const Outgoing& request, Arrival arrival, Bytes response)
{
    if (!expects_response(request))
        return true;
    MadBuffer* buffer = queue_.reserve(response.size());
    if (!buffer)
        return false;
    std::memcpy(buffer->mad(), response.data(), response.size());
    respond(request, arrival, *buffer);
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

void Port::resend(const Outgoing& request)
{
    const ErrnoCancelGuard errno_guard;
    const ib_user_mad_t& header = request.header;
    const std::size_t length = std::min(request.mad.bytes().size(), mad_size);
    alignas(ib_user_mad_t) std::uint8_t buffer[sizeof header + mad_size];
    store(buffer, header);
    std::memcpy(buffer + sizeof header, request.mad.bytes().data(), length);

    client_->count_passed();
    // The program was told that its send succeeded, so it must get something back.
    if (real().send(id(), static_cast<int>(header.agent_id), buffer, static_cast<int>(length),
                    static_cast<int>(header.timeout_ms), static_cast<int>(header.retries)) != 0)
        time_out(request);
}

template <class End>
void Port::end_pending(Forwarded& request, End end)
{
    auto& pending = static_cast<Pending&>(request);
    pending_.erase(pending_.iterator_to(pending));
    end(*pending.plugin, pending);
    delete &pending;
}

void Port::answered(Forwarded& request, const Message& reply)
{
    end_pending(request, [&](Plugin& plugin, const Pending& pending) { plugin.answered(*this, pending, reply); });
}

void Port::abandoned(Forwarded& request, bool sent)
{
    end_pending(request, [&](Plugin& plugin, const Pending& pending) { plugin.abandoned(*this, pending, sent); });
}

void Port::timed_out(Forwarded& request)
{
    end_pending(request, [&](Plugin& plugin, const Pending& pending) { plugin.timed_out(*this, pending); });
}

} // namespace sacache
