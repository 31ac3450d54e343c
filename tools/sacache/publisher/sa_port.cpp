#include "publisher/sa_port.hpp"

#include "mad/address.hpp"
#include "publish/sa_reader.hpp"

namespace sacache {

PortState choose_port(const std::string& name)
{
    std::vector<PortState> ports = find_local_ports();
    std::erase_if(ports, [&](const PortState& port) { return !names_port(name, port); });
    if (ports.empty())
        throw std::runtime_error(fmt::format("this host has no InfiniBand port{} (see `ibstat`)",
                                             name.empty() ? "" : ' ' + printable(name)));
    if (std::ranges::any_of(ports, &PortState::active))
        std::erase_if(ports, [](const PortState& port) { return !port.active; });
    if (ports.size() > 1)
        throw std::runtime_error(fmt::format("this host has several ports, such as {} and {} (choose one with --port)",
                                             name_of(ports[0]), name_of(ports[1])));
    return ports[0];
}

SaPort::SaPort(EventLoop& loop, const PortState& port, std::function<bool()> is_stopping)
    : loop_(loop), state_(port), is_stopping_(std::move(is_stopping)), device_(loop, port),
      sa_(loop, device_, state_, 8)
{
}

std::vector<std::uint8_t> SaPort::ask(const SaPacket& request)
{
    // This also brings the loop's clock up to date after a long computation.
    wait_until(pacer_.next_query_at());

    // A table is waited for, since asking again would only double the SA's work. Only ClassPortInfo is answered while
    // the SM computes routes.
    const bool is_table = MadView(request).method() == UMAD_SA_METHOD_GET_TABLE;
    const Millis budget = MadView(request).attribute() == UMAD_ATTR_CLASS_PORT_INFO ? 2'000 : 30'000;
    std::vector<std::uint8_t> response;
    SaReply outcome;
    bool is_done = false;
    SaCall call(sa_);
    const Millis sent_at = precise_now();
    call.start({request, state_.default_route(), is_table ? 8'000 : 500, budget}, [&](const SaReply& reply) {
        response.assign(reply.mad.bytes().begin(), reply.mad.bytes().end());
        outcome.error = reply.error;
        is_done = true;
    });
    run_until(is_done);

    if (outcome.is_unsendable())
        throw publish::Disturbed(failure_of(outcome));
    if (outcome.is_answered()) {
        pacer_.charge(sent_at, loop_.now(), MadView(response).record_count());
        sa_time_ += loop_.now() - sent_at;
        if (is_table && device_.transport().is_cut(MadView(response)))
            throw publish::Refusal("this port cuts the SA's tables short, since it has no RMPP");
    }
    return response;
}

void SaPort::wait_until(Millis moment)
{
    bool has_come = false;
    Timer timer(loop_, [&] { has_come = true; });
    timer.start_at(moment);
    run_until(has_come);
}

bool SaPort::reread_state(PKeys pkeys)
{
    const std::optional<PortState> state = device_.state(state_, pkeys);
    return state && std::exchange(state_, *state) != *state;
}

void SaPort::run_until(const bool& is_done)
{
    loop_.run_until([&] { return is_done || is_stopping_() || device_.has_failed(); });
    if (device_.has_failed())
        throw std::runtime_error(fmt::format("port {} has been removed", name_of(state_)));
    if (!is_done)
        throw Interrupted{};
}

} // namespace sacache
