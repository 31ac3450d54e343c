#include "integration/ibacm/ibacm_fixture.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

std::string gid_word(int host)
{
    return gid_text(Fabric::gid(host));
}

std::string as_utf16(const std::string& ascii, bool big_endian)
{
    std::string text = big_endian ? "\xfe\xff" : "\xff\xfe";
    for (const char letter : ascii)
        text += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
    return text;
}

// As an editor does, so that no reader sees half of it.
void replace_file(const std::string& path, const std::string& contents)
{
    write_file(path + ".new", contents);
    std::filesystem::rename(path + ".new", path);
}

TEST_CASE("a hosts file is read as people save it, and again whenever it changes")
{
    if (!isolated())
        return;
    IbacmFixture site;
    const Ibacm& ibacm = site.start();
    AcmClient client;
    const auto lines = [](const std::string& name, const std::string& end) {
        return name + " " + gid_word(1) + end + "# a comment" + end + end + "  fd00::" + name + "\t" + gid_word(2) +
               " # another" + end + "10.2.0." + name + " FE80:0000:0000:0000:0002:C903:0000:0007";
    };
    const std::vector<std::string> files = {lines("1", "\n"),
                                            lines("2", "\r\n"),
                                            lines("3", "\r"),
                                            "\xef\xbb\xbf" + lines("4", " \r\n"),
                                            lines("5", "\xc2\xa0\n"),
                                            as_utf16(lines("6", "\r\n"), false),
                                            as_utf16(lines("7", "\r\n"), true)};
    for (size_t i = 0; i < files.size(); ++i) {
        const std::string name = std::to_string(i + 1);
        INFO(name);
        replace_file(ibacm.hosts_file(), files[i]);
        CHECK(client.ask(by_address("h0", name)).text() == site.sa_path(1));
        CHECK(client.ask(by_address("h0", "fd00::" + name)).text() == site.sa_path(2));
        CHECK(client.ask(by_address("h0", "10.2.0." + name)).text() == site.sa_path(3));
    }
    CHECK_FALSE(contains(ibacm.log(), "ignored"));

    replace_file(ibacm.hosts_file(), "7 " + gid_word(4) + "\n");
    const std::string moved = site.sa_path(4);
    CHECK(eventually([&] { return client.ask(by_address("h0", "7")).text() == moved; }));

    // A file past a limit is refused whole, and the earlier hosts stay.
    const auto is_refused_for = [&](const char* limit) {
        return eventually([&] {
            CHECK(client.ask(by_address("h0", "7")).text() == moved);
            client.ask(by_address("h0", "unknown"));
            return contains(ibacm.log(), limit);
        });
    };
    replace_file(ibacm.hosts_file(), "7 " + gid_word(1) + "\n" + std::string(5'000, 'n'));
    CHECK(is_refused_for("hosts:2: the line is longer than the limit of 4 KiB"));
    std::filesystem::resize_file(ibacm.hosts_file(), (64 << 20) + 1);
    CHECK(is_refused_for("larger than the limit of 64 MiB"));

    std::filesystem::remove(ibacm.hosts_file());
    CHECK(eventually([&] { return client.ask(by_address("h0", "7")).status == ACM_STATUS_ENODATA; }));
}

TEST_CASE("a bad line of the hosts or options file is logged with its number and cause, and the others count")
{
    if (!isolated())
        return;
    IbacmFixture site;
    const Ibacm& ibacm = site.start({.options = "retries many\nsacache_send_pkey yes\n"});
    replace_file(ibacm.hosts_file(), "lonely\nswapped\x1b[2J%n 10.0.0.1\n" + std::string(65, 'n') + " " + gid_word(1) +
                                         "\ntwice " + gid_word(1) + "\nTWICE " + gid_word(2) + "\ngroup ff12::1\n");
    CHECK(AcmClient().ask(by_address("h0", "twice")).text() == site.sa_path(2));

    const std::string log = ibacm.log();
    check_mentions(log, R"("retries many": ignored: expected a number)");
    check_mentions(log, R"("sacache_send_pkey yes": ignored)");
    check_mentions(log, R"(hosts:1: "lonely": ignored: expected a name or an IP address, a blank, and a GID)");
    check_mentions(log, R"(hosts:2: "swapped\x1b[2J%n 10.0.0.1": ignored: the second word is not a port's GID)");
    check_mentions(log, "ignored: the name is longer than 64 characters");
    check_mentions(log, "hosts:5: \"TWICE " + gid_word(2) + "\": replaces an earlier line");
    check_mentions(log, R"(hosts:6: "group ff12::1": ignored)");
}

} // namespace
} // namespace sacache::test
