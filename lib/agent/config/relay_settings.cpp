#include "agent/config/config.hpp"
#include "agent/config/section.hpp"

#include <net/if.h>

namespace sacache {
namespace {

bool is_multicast_address(const std::string& text)
{
    in_addr four;
    in6_addr six;
    return inet_pton(AF_INET, text.c_str(), &four) == 1
               ? IN_MULTICAST(ntohl(four.s_addr))
               : inet_pton(AF_INET6, text.c_str(), &six) == 1 && IN6_IS_ADDR_MULTICAST(&six);
}

} // namespace

void read_relay_settings(Section& file, Config& config)
{
    file.tables("relay", [&](Section& section) {
        RelaySettings& settings = config.relays.emplace_back();
        const bool has_role = section.choice("role", settings.role, relay_role_names);
        section.value("port", port_syntax(settings.port));
        section.text("interface", settings.interface, IFNAMSIZ - 1);
        section.absolute_path("key_file", settings.key_file);
        section.value("group", {R"(an IPv4 or IPv6 multicast address, such as "239.255.83.65")",
                                [&](auto& text) { return is_multicast_address(settings.group = text); }});
        section.number("udp_port", settings.udp_port, 1, UINT16_MAX);
        section.duration("heartbeat", settings.heartbeat, RelaySettings::min_heartbeat, RelaySettings::max_heartbeat);
        section.duration("fallback_jitter", settings.fallback_jitter, 0, 300'000);

        // A key that is missing because it is misspelt is better reported as misspelt.
        section.refuse_unknown_keys();
        if (!has_role)
            section.fail("role", R"(expected "relay" or "listener", but the key is missing)");
        if (settings.interface.empty())
            section.fail("interface", R"(expected a network interface, such as "ib0", but the key is missing)");
        if (settings.key_file.empty())
            section.fail("key_file", "expected the path of the key that relays and listeners share");
        if (std::ranges::count(config.relays, settings.port, &RelaySettings::port) > 1)
            section.fail("port", "expected one [[relay]] table for each port, but an earlier one has the same");
    });
}

} // namespace sacache
