// Connects a Listener to the port's cache and to the network.
#include "agent/core/log.hpp"
#include "agent/relay/listener.hpp"
#include "agent/relay/role.hpp"
#include "mad/text.hpp"

#include <nlohmann/json.hpp>

namespace sacache::relay {
namespace {

class ListenerRole final : public Role, Listener::Effects {
public:
    ListenerRole(ServedPort& port, Subscriptions& subscriptions, const RelaySettings& settings, Endpoint endpoint)
        : Role(port, subscriptions, settings, [this](Bytes update, const Address& from) { received(update, from); }),
          listener_(std::move(endpoint), *this, settings.heartbeat, settings.fallback_jitter, now())
    {
    }

    Endpoint& endpoint() override { return listener_.endpoint(); }
    void exchange(GenerationNews& news) override { news.announced = listener_.generation(); }

    void describe(nlohmann::json& port) const override
    {
        auto relays = nlohmann::json::array();
        for (const Guid relay : listener_.relays_heard())
            relays.push_back(to_string(relay));
        const Listener::Counts& counts = listener_.counts();
        port["relay"].update({{"live", listener_.is_relayed() && !relays.empty()},
                              {"relays", relays},
                              {"sequence", listener_.sequence()},
                              {"notices", counts.notices},
                              {"gaps", counts.gaps},
                              {"recovered", counts.recovered},
                              {"flushes", counts.flushes},
                              {"fallbacks", counts.fallbacks}});
        port["signals"]["relay"] = fmt::format("listener, relays heard {}, sequence {}, gaps {} ({} recovered)",
                                               relays.size(), listener_.sequence(), counts.gaps, counts.recovered);
    }

private:
    void received(Bytes update, const Address& from)
    {
        if (const auto relay = listener_.receive(update, now())) {
            if (addresses_.size() > Listener::max_relays)
                addresses_.clear();
            addresses_[*relay] = from;
        }
        advance();
    }

    void advance() override { timer_.start_at(listener_.advance(now())); }

    void notice(const Notice& notice) override { port_.notice(notice); }
    void sm_restarted() override { port_.reset("a relay says that the SM has restarted"); }
    bool is_self_sufficient() override { return subscriptions_.misses_nothing(); }
    Millis jitter(Millis longest) override { return port_.loop().jitter(0, longest); }

    void flush() override
    {
        log_warning("{}: notices of the relays may have been missed; flushing", port_.name());
        port_.store().flush();
    }

    void set_relayed(bool relayed) override
    {
        if (!relayed)
            log_warning("{}: no relay is heard; subscribing at the SA", port_.name());
        subscriptions_.set_relayed(relayed);
    }

    void send_to(Guid relay, Bytes request) override
    {
        if (const auto found = addresses_.find(relay); found != addresses_.end())
            socket_.send(request, found->second);
    }

    std::map<Guid, Address> addresses_;
    Listener listener_;
};

} // namespace

std::unique_ptr<Role> make_listener(ServedPort& port, Subscriptions& subscriptions, const RelaySettings& settings,
                                    Endpoint endpoint)
{
    return std::make_unique<ListenerRole>(port, subscriptions, settings, std::move(endpoint));
}

} // namespace sacache::relay
