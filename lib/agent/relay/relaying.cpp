#include "agent/relay/relaying.hpp"

#include "agent/core/log.hpp"
#include "base/text/text_file.hpp"
#include "mad/address.hpp"

#include <nlohmann/json.hpp>
#include <sodium.h>

namespace sacache {

relay::Key relay::read_key_file(const std::string& path)
{
    const std::string key = read_secret(path);
    if (key.size() < 24)
        throw InputError(printable(path) +
                         ": a key has 24 to 4096 bytes (make one with: head -c 32 /dev/urandom | base64)");
    if (sodium_init() < 0)
        throw std::runtime_error("libsodium does not start");
    return {key.begin(), key.end()};
}

Relaying::Relaying(ServedPort& port, Subscriptions& subscriptions, GenerationNews& news)
    : port_(port), subscriptions_(subscriptions), news_(news)
{
    take_role();
}

void Relaying::take_role()
{
    const auto& tables = port_.config().relays;
    const auto found = std::ranges::find_if(tables, [&](auto& each) { return names_port(each.port, port_.state()); });
    const auto settings = found == tables.end() ? std::nullopt : std::optional(*found);

    relay::Key key;
    try {
        // Two rails often have the same subnet prefix, and a relay of one says nothing about the other.
        if (settings && settings->port.empty() && find_local_ports().size() > 1)
            throw std::runtime_error("this host has several ports, so [[relay]] must name one with port =");
        if (settings)
            key = relay::read_key_file(settings->key_file);
    } catch (const std::runtime_error& error) {
        note_problem(error.what());
    }
    if (settings == settings_ && key == key_)
        return;

    role_.reset();
    news_.is_relay = false;
    news_.announced = 0;
    subscriptions_.set_relayed(false);
    settings_ = settings;
    key_ = key;
    if (!settings)
        problem_.clear();
    if (!settings || key.empty())
        return;
    const auto make = settings->role == RelaySettings::Role::relay ? relay::make_relay : relay::make_listener;
    role_ = make(port_, subscriptions_, *settings, {key, port_.state().guid, port_.state().prefix});
    note_problem(role_->problem());
}

void Relaying::note_problem(const std::string& problem)
{
    if (std::exchange(problem_, problem) != problem && !problem.empty())
        log_warning("{}: no relaying: {}", port_.name(), problem);
}

void Relaying::noticed(const Notice& notice)
{
    if (role_)
        role_->noticed(notice);
}

void Relaying::port_was_reset()
{
    if (role_) {
        role_->endpoint().set_subnet(port_.state().prefix);
        role_->port_was_reset();
    }
}

void Relaying::tick()
{
    if (!role_ && settings_)
        take_role();
    if (role_) {
        role_->exchange(news_);
        role_->tick();
        note_problem(role_->problem());
    }
}

void Relaying::stopping()
{
    if (role_)
        role_->stopping();
}

void Relaying::describe(nlohmann::json& port) const
{
    if (!settings_)
        return;
    port["relay"] = {{"role", relay_role_names[raw(settings_->role)]}, {"live", false}};
    if (role_) {
        role_->describe(port);
        for (std::size_t reason = 0; reason < relay::drop_names.size(); ++reason)
            port["relay"]["dropped"][relay::drop_names[reason]] = role_->endpoint().dropped()[reason];
    }
    if (!problem_.empty()) {
        port["relay"].update({{"live", false}, {"problem", problem_}});
        port["signals"]["relay"] = "off: " + problem_;
    }
}

} // namespace sacache
