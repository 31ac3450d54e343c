// How a plug-in takes part in a port's traffic. Calls are made with the port's lock held, and must not wait.
#pragma once

#include "mad/sa_mad.hpp"

#include <boost/intrusive/slist.hpp>
#include <optional>

namespace sacache {

class Port;

// A MAD that the program is sending. The header has its agent, timeout and retries.
struct Outgoing {
    const ib_user_mad_t& header;
    MadView mad;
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

    // The program has received a MAD from the wire that this plug-in claims. That includes timeouts.
    virtual void received(Port& /*port*/, const ib_user_mad_t& /*header*/, MadView /*mad*/) {}
    // The program registers for the class. To take the kernel's place return `mad_agent`; to refuse, a negative errno.
    virtual std::optional<int> take_registration(int /*mad_agent*/, std::uint64_t /*methods*/) { return {}; }
    virtual void unregistered(int /*mad_agent*/) {}
    virtual void after_fork_in_child() {}

    // These three are called without the lock, and may wait. After the last the plug-in is deleted.
    virtual void before_register(std::uint64_t /*methods*/) {}
    virtual void after_unregister() {}
    virtual void closed() {}

private:
    std::uint8_t class_;
    std::uint16_t attribute_;
};

} // namespace sacache
