// Stock OpenSM behind a trust model, which drops queries for tables and nodes unless they carry the SA's key.
#include "support/fake/opensm_fabric.hpp"
#include "support/ibsim/fabric_fixture.hpp"
#include "support/skip.hpp"

#include <atomic>
#include <doctest/doctest.h>
#include <sys/stat.h>

namespace sacache::test {
namespace {

constexpr uint64_t site_key = 0x8123'4567'89ab'cdef;

struct TrustModelFixture : OpenSmFabric {
    explicit TrustModelFixture(const std::string& partitions = "")
        : OpenSmFabric({.hosts = 16, .partitions = partitions, .sa_key = site_key})
    {
        configure(settings);
        gate().set_fault({.trust_key = site_key});
    }

    void use_key(const std::string& text, mode_t mode = 0600) const
    {
        write_file(key_file, text);
        chmod(key_file.c_str(), mode);
        configure(settings + "sa_key_file = '" + key_file + "'\n");
    }

    std::string ends_with(int status, const Arguments& arguments) const
    {
        const Outcome outcome = sacache(arguments);
        REQUIRE_MESSAGE(outcome.status == status, outcome.out, outcome.err);
        return outcome.out + outcome.err;
    }

    Request query(int host) { return path_by_gid(Fabric::gid(0), Fabric::gid(host)); }

    bool is_hit(int host)
    {
        const size_t before = gate().traffic().paths();
        const Response answer = Client(cached()).ask(query(host));
        const bool asked_nothing = gate().traffic().paths() == before;
        CHECK(answer.content() == Client(plain()).ask(query(host)).content());
        return asked_nothing;
    }

    std::string settings = "audit_interval = '1h'\nwarm_after = 'never'\n";
    std::string key_file = directory() + "/sa.key";
};

} // namespace

TEST_CASE("when the SA drops tables, warm uses single queries within its timeout, and asks for no second table")
{
    TrustModelFixture rig;
    CHECK(contains(rig.ends_with(0, {"warm", "--timeout", "15s"}), "does not say how far LIDs go"));
    for (const int host : {1, 15})
        CHECK(rig.is_hit(host));
    rig.ends_with(0, {"warm", "--force"});
    CHECK(rig.gate().traffic().whole_tables == 1);
    CHECK(contains(rig.ends_with(0, {"status"}), "the SA drops queries"));
}

TEST_CASE("when the SA drops node queries, warm says why a name is unknown, and takes names from the map")
{
    TrustModelFixture rig;
    write_file(rig.directory() + "/map", FatTree::port_guid_text(4) + " \"mapped HCA-1\"\n");
    rig.configure(rig.settings + "node_name_map = '" + rig.directory() + "/map'\n");
    const std::string said = rig.ends_with(1, {"warm", "--timeout", "15s", "h3", "mapped", FatTree::port_guid_text(5)});
    CHECK(contains(said, "the SA drops queries for nodes and for whole tables without its key (set sa_key_file)"));
    CHECK(contains(said, "cannot resolve the name \"h3\""));
    CHECK(contains(said, "1 destination stays cold"));
    CHECK(rig.is_hit(4));
    CHECK(rig.is_hit(5));
}

TEST_CASE("a table that is only slow is waited for, and not replaced by single queries")
{
    TrustModelFixture rig;
    rig.gate().set_fault({.table_delay = 5s});
    CHECK(contains(rig.ends_with(0, {"warm"}), "with 1 path query"));
    CHECK(rig.gate().traffic().whole_tables == 1);
    CHECK(rig.is_hit(9));
}

TEST_CASE("sa_key_file gets the agent tables and names, and no request of a caller carries the key")
{
    TrustModelFixture rig;
    rig.use_key("\xef\xbb\xbf"
                "0x8123456789ABCDEF\r\n");
    rig.ends_with(0, {"warm", "h3"});
    CHECK(contains(rig.ends_with(0, {"warm"}), "with 1 path query"));
    CHECK(rig.gate().traffic().dropped == 0);
    CHECK(rig.is_hit(9));
    const std::string status = rig.ends_with(0, {"status"}) + rig.ends_with(0, {"status", "--json"});
    CHECK(contains(status, "in use"));
    CHECK(!contains(status, "89ab"));

    std::atomic<int> with_key = 0;
    rig.gate().set_script([&](const umad_sa_packet& request) {
        const bool is_subscription_check = be16toh(request.mad_hdr.attr_id) == UMAD_SA_ATTR_INFORM_INFO_REC;
        with_key +=
            !is_subscription_check && std::ranges::any_of(request.sm_key, [](uint8_t byte) { return byte != 0; });
        return Fault{.trust_key = site_key};
    });
    Client client(rig.cached());
    CHECK(client.ask(for_service(rig.query(9), 77)).has_record());
    Request table = path_by_gid(Fabric::gid(0), Fabric::gid(0), UMAD_SA_METHOD_GET_TABLE);
    table.mad.comp_mask = htobe64(path_mask::sgid);
    table.timeout_ms = 300;
    CHECK(!client.ask(table).ok());
    rig.gate().set_fault({});
    CHECK(with_key == 0);
}

TEST_CASE("a table fetched with the key has no path that the port's partitions hide")
{
    TrustModelFixture rig("Default=0x7fff : ALL=limited, SELF=full;\nred=0x30 : " + FatTree::port_guid_text(0) +
                          "=full, " + FatTree::port_guid_text(6) + "=full;\n");
    rig.use_key(std::to_string(site_key));
    CHECK(contains(rig.ends_with(1, {"warm", "h6", "h7"}), "no node is named \"h7\""));
    CHECK(contains(rig.ends_with(0, {"warm"}), "with 1 path query"));
    CHECK(rig.is_hit(6));
    CHECK(!Client(rig.cached()).ask(rig.query(7)).has_record());
    CHECK(!contains(rig.ends_with(0, {"paths"}), gid_text(Fabric::gid(7)) + ' '));
}

TEST_CASE("names that were fetched with the key are not shown to an ordinary user")
{
    TrustModelFixture rig;
    const auto as_user = [&](const Arguments& arguments) {
        Arguments all{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", sacache_program()};
        all.insert(all.end(), arguments.begin(), arguments.end());
        return run(rig.plain(all));
    };
    chmod(rig.directory().c_str(), 0755);
    if (as_user({"--version"}).status != 0)
        return skip("it needs root, and a build tree that other users can read");
    chmod(rig.device_path(0).c_str(), 0666);
    rig.use_key(std::to_string(site_key));
    rig.start_agent();
    rig.ends_with(0, {"warm", "h3"});
    REQUIRE(contains(rig.ends_with(0, {"paths"}), " h3 "));

    const std::string listing = as_user({"paths"}).out;
    CHECK(contains(listing, gid_text(Fabric::gid(3))));
    CHECK(!contains(listing, " h3 "));
    CHECK(contains(as_user({"warm", "h4"}).err, "which is used only for root and the agent's owner"));

    // An SA that shows names to everybody still shows them to this user.
    rig.gate().set_fault({});
    rig.ends_with(0, {"reload"});
    CHECK(contains(as_user({"paths"}).out, " h3 "));
}

TEST_CASE("a key file that others can read, or that holds no key, is refused with its cause and not quoted")
{
    TrustModelFixture rig;
    rig.start_agent();
    const std::tuple<std::string, mode_t, const char*> cases[] = {
        {std::to_string(site_key), 0644, "other users can read it"},
        {std::to_string(site_key), 0620, "other users can change it"},
        {"hunter2", 0600, "expected the SA key"},
        {"0", 0600, "expected the SA key"},
        {std::string(5'000, '1'), 0600, "limit of 4 KiB"},
    };
    for (const auto& [text, mode, cause] : cases) {
        rig.use_key(text, mode);
        rig.ends_with(0, {"reload"});
        const std::string said = rig.ends_with(0, {"status"});
        CHECK(contains(said, cause));
        CHECK(!contains(said, "hunter2"));
        CHECK(contains(rig.ends_with(1, {"agent", "--check"}), cause));
    }
}

TEST_CASE("with a wrong key, warm asks whether it is the SA's, and still warms with single queries")
{
    TrustModelFixture rig;
    rig.use_key("7");
    CHECK(
        contains(rig.ends_with(1, {"warm", "h3", FatTree::port_guid_text(5)}), "is the key in sa_key_file the SA's?"));
    CHECK(rig.is_hit(5));
}

} // namespace sacache::test
