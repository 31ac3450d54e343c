// How a plug-in takes part in a port's traffic. Every call is made with the port's lock held, and must not wait.
#pragma once

#include "client/forwarder.hpp"

#include <boost/intrusive/slist.hpp>
#include <optional>

namespace sacache {

class Port;
class Plugin;

// A MAD that the program is sending. The header has its agent, timeout and retries.
struct Outgoing {
    const ib_user_mad_t& header;
    MadView mad;
};

// A request that a plug-in has forwarded to the agent.
struct Pending : Forwarded {
    Plugin* plugin = nullptr;
    ib_user_mad_t header{};
    // The program's agent and the TID: the kernel refuses a second request in flight with the same two.
    std::uint64_t transaction = 0;
    Hook transaction_link;

    Outgoing outgoing() const { return {header, MadView(submission.mad)}; }
};

class Plugin : public boost::intrusive::slist_base_hook<> {
public:
    static constexpr std::uint16_t any_attribute = 0;
    enum class Verdict { pass, taken };

    Plugin(std::uint8_t management_class, std::uint16_t attribute) : class_(management_class), attribute_(attribute) {}
    Plugin(const Plugin&) = delete;
    Plugin& operator=(const Plugin&) = delete;
    virtual ~Plugin() = default;

    std::uint8_t management_class() const { return class_; }
    bool claims(MadView mad) const
    {
        return mad.management_class() == class_ && (mad.attribute() == attribute_ || attribute_ == any_attribute);
    }

    // A plug-in that takes a MAD answers it now or later, through the port. What it passes goes to the next plug-in,
    // and at last to the wire.
    virtual Verdict offer(Port& port, const Outgoing& outgoing) = 0;

    // One of these three ends a forwarded request, unless the program cancels it first. By default they deliver the
    // agent's answer, resend the request on the wire, and deliver a timeout.
    virtual void answered(Port& port, const Pending& request, const Message& reply);
    virtual void abandoned(Port& port, const Pending& request, bool agent_may_act);
    virtual void timed_out(Port& port, const Pending& request);

    // The program has received a MAD from the wire that this plug-in claims. That includes timeouts.
    virtual void received(Port& /*port*/, const ib_user_mad_t& /*header*/, MadView /*mad*/) {}
    // The program registers for the class. To take the kernel's place return `agent`; to refuse, a negative errno.
    virtual std::optional<int> stand_in(int /*agent*/, std::uint64_t /*methods*/) { return {}; }
    virtual void unregistered(int /*agent*/) {}
    // The port is about to close, and the plug-in to be deleted.
    virtual void closing(Port& /*port*/) {}
    // It has closed. This call alone is made without the lock, and may wait.
    virtual void closed() {}
    virtual void after_fork_in_child() {}

private:
    std::uint8_t class_;
    std::uint16_t attribute_;
};

} // namespace sacache
