#include "agent/config/config.hpp"
#include "agent/relay/role.hpp"
#include "support/files.hpp"

#include <doctest/doctest.h>
#include <sys/stat.h>

namespace sacache::test {
namespace {

template <class Action>
void check_refusal(const std::string& part, Action action)
{
    std::string message;
    try {
        action();
    } catch (const std::runtime_error& error) {
        message = error.what();
    }
    CHECK_MESSAGE(contains(message, part), "\"", part, "\" is not in: ", message);
}

} // namespace

TEST_CASE("a relay table is off by default, and says what it lacks")
{
    CHECK(parse_config("", "f").relays.empty());
    const std::string whole = "[[relay]]\nrole = \"Relay\"\ninterface = \"ib0\"\nkey_file = \"/k\"\n";
    CHECK(parse_config(whole + "group = \"ff12::5341\"\n", "f").relays.at(0).role == RelaySettings::Role::relay);

    const std::pair<std::string, const char*> bad[] = {
        {"[[relay]]\ninterface = \"ib0\"\n", "f:1: relay.role"},
        {"[[relay]]\nrole = \"relay\"\n", "relay.interface"},
        {"[[relay]]\nrole = \"relay\"\ninterfce = \"ib0\"\n", "did you mean \"interface\""},
        {"[[relay]]\nrole = \"relay\"\ninterface = \"ib0\"\n", "relay.key_file"},
        {"[relay]\n", "double brackets"},
        {whole + "group = \"192.0.2.1\"\n", "f:5: relay.group: expected an IPv4 or IPv6 multicast"},
        {whole + "heartbeat = 0\n", "relay.heartbeat"},
        {whole + whole, "one [[relay]] table for each port"},
    };
    for (const auto& each : bad)
        check_refusal(each.second, [&] { parse_config(each.first, "f"); });
}

TEST_CASE("a key is the same however its file was saved, and an unsafe one is refused")
{
    const TempDir directory;
    const auto key_of = [&](const std::string& text, mode_t mode = 0600) {
        write_file(directory / "key", text);
        chmod((directory / "key").c_str(), mode);
        return relay::read_key_file(directory / "key");
    };
    const std::string key(44, 'k');
    CHECK(key_of(key) == relay::Key(44, 'k'));
    CHECK(key_of("\xef\xbb\xbf" + key + "\r\n\r\n", 0640) == relay::Key(44, 'k'));

    check_refusal("24 to 4096 bytes", [&] { key_of("secret\n"); });
    check_refusal("limit of 4 KiB", [&] { key_of(std::string(5'000, 'k')); });
    check_refusal("other users", [&] { key_of(key, 0644); });
    check_refusal("other users", [&] { key_of(key, 0620); });
    check_refusal("not a regular file", [&] { relay::read_key_file(directory.path()); });
    check_refusal("No such file", [&] { relay::read_key_file(directory / "none"); });
}

} // namespace sacache::test
