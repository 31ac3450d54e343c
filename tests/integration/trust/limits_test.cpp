// One user's greed or garbage must cost the others nothing.
#include "fuzz/mutation.hpp"
#include "integration/trust/shared_host.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

int warm_error(RawLink& link, const WarmRequest& request, const std::string& destinations = "")
{
    const RawLink::Reply reply = link.ask(MessageType::warm, warm_message(request, destinations));
    REQUIRE(reply.type == MessageType::warm_result);
    return load<WarmResult>(reply.body.data()).error;
}

Bytes packet_of(MessageType type, sacache::Bytes body, bool continued = false)
{
    Bytes packet(sizeof(MessageHeader));
    store(packet.data(), MessageHeader{.type = type, .continued = continued, .id = 1});
    packet.insert(packet.end(), body.begin(), body.end());
    return packet;
}

std::vector<Bytes> well_formed_packets()
{
    std::vector<Bytes> packets{packet_of(MessageType::hello, sacache::bytes_of(Hello{Guid{rig_host(0).guid}})),
                               packet_of(MessageType::yield_reports, {}),
                               packet_of(MessageType::warm, warm_message({}, "h[1-3],7\nfe80::2:c903:0:5"))};
    for (const Request& request : {SharedHost::path_to(5), path_by_lid(2, 7, UMAD_SA_METHOD_GET_TABLE),
                                   group_query(test_mgid(1)), join_request(test_mgid(1), rig_host(0).gid())})
        for (const MessageType type : {MessageType::query, MessageType::membership})
            packets.push_back(packet_of(type, sacache::bytes_of(submission_of(request))));
    for (const std::string text :
         {R"({"command":"status","port":"fake0/1"})", R"({"command":"names"})", R"({"command":"groups"})",
          R"({"command":"warm","destinations":"h[1-9]","pkey":65535,"timeout_ms":100,"stagger_ms":1})"})
        packets.push_back(packet_of(MessageType::control, Bytes(text.begin(), text.end())));
    // Every other type, with bodies of the sizes that small structs have.
    for (uint16_t type = 40; type < 70; ++type)
        packets.push_back(packet_of(MessageType{type}, Bytes(8 * (type % 5))));
    return packets;
}

} // namespace

TEST_CASE("clients that flood the agent and never read are held back, and starve nobody")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    REQUIRE(host.serves(member, 5));
    const Submission query = submission_of(SharedHost::path_to(5));
    std::vector<RawLink> deaf;
    for (int count = 0; count < 4; ++count) {
        RawLink& link = deaf.emplace_back(host, member).say_hello();
        int sent = 0;
        while (sent < 1'000'000 && link.send(MessageType::query, sacache::bytes_of(query), 500ms))
            ++sent;
        CHECK(sent < 10'000);
    }
    CHECK(host.serves(other_member, 6));
    CHECK(host.sacache_as(other_member, {"status"}).status == 0);
}

TEST_CASE("a flood of misses does not keep another user's query from a slow SA")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host(exact_keys + "max_outstanding = 4\n");
    constexpr size_t flood = 3'000;
    RawLink victim(host, other_member);
    RawLink flooder(host, member);
    victim.say_hello();
    flooder.say_hello();
    host.gate().set_fault({.service_time = 20ms});
    for (uint64_t service = 1; service <= flood; ++service) {
        Request request = SharedHost::path_to(5).add_components(path_mask::service_id);
        request.path().service_id = htobe64(service);
        REQUIRE(flooder.send(MessageType::query, sacache::bytes_of(submission_of(request))));
    }
    CHECK(victim.ask(MessageType::query, sacache::bytes_of(submission_of(SharedHost::path_to(6)))).type ==
          MessageType::answer);
    CHECK(host.gate().traffic().paths() < flood / 3);
}

TEST_CASE("a user's unfinished messages take a bounded share of the agent's memory")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    const Bytes part = packet_of(MessageType::control, Bytes(max_packet_body), true);
    for (const User user : {member, outsider}) {
        constexpr size_t parts_in_a_mebibyte = (1 << 20) / max_packet_body;
        std::vector<RawLink> links;
        bool is_taken = true;
        while (is_taken && links.size() < 100) {
            RawLink& link = links.emplace_back(host, user);
            for (size_t sent = 0; is_taken && sent < 3 * parts_in_a_mebibyte / 2; ++sent)
                is_taken = link.send_packet(part);
        }
        CHECK(!is_taken);
        CHECK(host.serves(other_member, 6));
    }
}

TEST_CASE("a user at the limit of connections is refused, and others are not")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host("max_connections = 3\n");
    std::vector<RawLink> links;
    while (links.size() < 3)
        REQUIRE(links.emplace_back(host, member).say_hello().ask(MessageType::ping).type == MessageType::ping);
    CHECK(contains(RawLink(host, member).receive().body, "3 connections already"));
    // Its programs still work, on the wire.
    CHECK(host.client_of(member).ask(SharedHost::path_to(5)).has_record());
    CHECK(host.serves(other_member, 6));
    links.clear();
    CHECK(eventually([&] { return host.serves(member, 7); }));
}

TEST_CASE("a user at the limit of waiting queries is sent to the wire, and others are not")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host("max_queries = 2\n");
    host.gate().set_fault({.silent = true});
    const auto submit = [](RawLink& link, int destination) {
        link.send(MessageType::query, sacache::bytes_of(submission_of(SharedHost::path_to(destination))));
        return link.ask(MessageType::ping).type;
    };
    RawLink first(host, member);
    CHECK(submit(first.say_hello(), 1) == MessageType::ping);
    CHECK(submit(first, 2) == MessageType::ping);
    CHECK(submit(RawLink(host, member).say_hello(), 3) == MessageType::declined);
    CHECK(submit(RawLink(host, other_member).say_hello(), 3) == MessageType::ping);
}

TEST_CASE("a user at the limit of holds is refused a join, and others are not")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host("max_holds = 2\n");
    const auto joins = [](Client& client, unsigned group) {
        return client.ask(join_request(test_mgid(group), rig_host(0).gid())).ok();
    };
    Client first = host.client_of(member);
    Client second = host.client_of(member);
    Client another = host.client_of(other_member);
    CHECK(joins(first, 1));
    CHECK(joins(first, 2));
    CHECK(!joins(second, 3));
    CHECK(!host.is_joined(3));
    CHECK(joins(another, 3));
}

TEST_CASE("an ordinary user has a limit of warm-ups and of their text, and displaces no replica")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host("replicas = 1\n");
    const WarmRequest slow{.stagger = WarmRequest::max_wait};
    const auto start_slow = [&](RawLink& link, const std::string& destinations) {
        // Should its turn come at once, the SA's silence holds it.
        link.send(MessageType::warm, warm_message(slow, destinations));
        REQUIRE(link.ask(MessageType::ping).type == MessageType::ping);
    };
    host.gate().set_fault({.silent = true});
    {
        RawLink many(host, member);
        many.say_hello();
        for (int count = 0; count < 16; ++count)
            start_slow(many, "5");
        CHECK(warm_error(many, {}) == EBUSY);

        RawLink wordy(host, other_member);
        const std::string long_list = "5" + std::string(3 << 19, '\n');
        start_slow(wordy.say_hello(), long_list);
        CHECK(warm_error(wordy, {}, long_list) == EBUSY);
    }
    host.gate().set_fault({});

    RawLink link(host, member);
    link.say_hello();
    CHECK(eventually([&] { return warm_error(link, {}) == 0; }));
    const WarmRequest other_class{.flags = WarmRequest::with_pkey, .pkey = 0xffff};
    CHECK(warm_error(link, other_class) == EBUSY);
    CHECK(warm_error(RawLink(host, root_user).say_hello(), other_class) == 0);
    CHECK(warm_error(link, {.timeout = -1}) == EINVAL);
    CHECK(warm_error(link, {}, "h[0-1000000]") == E2BIG);
}

TEST_CASE("thousands of mutated messages leave the agent serving")
{
    if (!SharedHost::is_possible())
        return;
    SharedHost host;
    const std::vector<Bytes> seeds = well_formed_packets();
    std::mt19937 random(1);
    for (int connection = 0; connection < 1'000; ++connection) {
        RawLink link(host, member);
        if (connection % 8 != 0)
            link.say_hello();
        for (int packet = 0; packet < 4; ++packet)
            link.send_packet(fuzz::mutated(seeds, random));
        // Until the agent has read them all.
        for (auto reply = link.ask(MessageType::ping); reply.type != MessageType::ping && reply.type != MessageType{};)
            reply = link.receive();
    }
    REQUIRE_MESSAGE(host.agent().running(), host.agent().errors());
    CHECK(eventually([&] { return host.serves(other_member, 6); }));
    CHECK(host.agent().kill(SIGTERM) == 0);
}

} // namespace sacache::test
