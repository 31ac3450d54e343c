// The kernel's path queries: their messages, and when the agent may ask the SA for them.
#include "agent/config/config.hpp"
#include "agent/netlink/miss_budget.hpp"
#include "netlink/local_service.hpp"
#include "samples.hpp"
#include "support/ls_requests.hpp"

#include <doctest/doctest.h>

namespace sacache::test {
namespace {

const RawGid near_gid = make_gid(0xfe80ULL << 48, 1);
const RawGid far_gid = make_gid(0xfe80ULL << 48, 2);

std::optional<PathQuery> path_of(const std::vector<std::uint8_t>& message)
{
    const auto requests = parse_ls_requests(message);
    REQUIRE(requests.size() == 1);
    CHECK(requests[0].id.sequence == 7);
    return requests[0].path;
}

} // namespace

TEST_CASE("a netlink request becomes the query that the kernel would send, with its ServiceID and QoS class")
{
    const PathQuery cm = path_of(rdma_cm_ls_request(near_gid, far_gid, 0x106'9c40, 32)).value();
    const PathView path(cm.record());
    CHECK(cm.mask() == 0x780f);
    CHECK(path.service_id() == 0x106'9c40);
    CHECK(path.qos_class() == 32);
    CHECK(path.sl() == 0);
    CHECK(raw(path.sgid().guid()) == 1);
    CHECK(raw(path.dgid().guid()) == 2);
    CHECK(cm.record().reversible_numpath == 0x81);

    const PathQuery ipoib =
        path_of(ls_request(LS_RESOLVE_PATH_USE_UNIDIRECTIONAL, {{LS_NLA_TYPE_DGID, far_gid},
                                                                {LS_NLA_TYPE_SGID, near_gid},
                                                                {LS_NLA_TYPE_TCLASS, uint8_t{5}},
                                                                {LS_NLA_TYPE_PKEY, uint16_t{0x8012}}}))
            .value();
    CHECK(ipoib.mask() == 0x340c);
    CHECK(ipoib.record().tclass == 5);
    CHECK(ipoib.record().pkey == htobe16(0x8012));
}

TEST_CASE("a netlink request that is not fully understood has no path query, so that it is declined")
{
    const LsAttribute from{LS_NLA_TYPE_SGID, near_gid}, to{LS_NLA_TYPE_DGID, far_gid};
    const auto with = [&](const LsAttribute& more) { return ls_request(LS_RESOLVE_PATH_USE_GMP, {from, to, more}); };
    CHECK(path_of(with({LS_NLA_TYPE_QOS_CLASS, uint16_t{0xfff}})));
    CHECK_FALSE(path_of(with({LS_NLA_TYPE_QOS_CLASS, uint16_t{0x1000}})));
    CHECK_FALSE(path_of(with({LS_NLA_TYPE_MAX, uint16_t{1}})));
    CHECK_FALSE(path_of(with({LS_NLA_TYPE_PKEY, uint32_t{1}})));
    CHECK_FALSE(path_of(with(to)));
    CHECK_FALSE(path_of(ls_request(LS_RESOLVE_PATH_USE_GMP, {from})));
    CHECK_FALSE(path_of(ls_request(LS_RESOLVE_PATH_USE_MAX, {from, to})));
    CHECK_FALSE(path_of(ls_request(LS_RESOLVE_PATH_USE_GMP, {from, to}, RDMA_NL_LS_OP_IP_RESOLVE)));
    CHECK(parse_ls_requests(ls_decline({RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE), 7})).empty());
}

TEST_CASE("by default the kernel is served from the cache only for RDMA CM to a port from 32768 up")
{
    const Policy policy = parse_config("", "").policy_for(local_port());
    const auto is_cached = [&](const PathQuery& query) {
        const QueryKey key = key_of(query, UMAD_METHOD_GET, {PKey{0xffff}});
        return CallerPolicy(policy, {.origin = Origin::kernel}).decide(key).mode == Mode::cached;
    };
    for (const std::uint64_t id : {0x106'8000, 0x106'ffff, 0x111'8000, 0x13f'8000, 0x2'8000})
        CHECK(is_cached(PathQuery().service_id(id)));
    for (const std::uint64_t id : {0x106'7fffULL, 0x106'1144ULL, 0x107'8000ULL, 0x8000ULL, 0x0002'c903'0106'8000ULL})
        CHECK_FALSE(is_cached(PathQuery().service_id(id)));
    CHECK_FALSE(is_cached(PathQuery()));
}

TEST_CASE("with no hits, an SA that is always late gets one extra query for each of a series of growing pauses")
{
    MissBudget budget;
    std::vector<Millis> asked_at;
    for (Millis now = 0; now < 200'000; now += 100)
        if (budget.may_ask(now)) {
            asked_at.push_back(now / 1000);
            budget.asked(now);
            budget.wasted_queries(1, now);
        }
    CHECK(asked_at == std::vector<Millis>{0, 1, 3, 7, 15, 31, 63, 127, 191});
}

TEST_CASE("saved queries pay for wasted ones, and a quick answer ends the pause but not its growth")
{
    MissBudget budget;
    for (int i = 0; i < 3; ++i)
        budget.saved_query();
    budget.wasted_queries(3, 0);
    CHECK(budget.may_ask(0));
    budget.wasted_queries(1, 0);
    CHECK_FALSE(budget.may_ask(999));

    REQUIRE(budget.may_ask(1'000));
    budget.asked(1'000);
    CHECK_FALSE(budget.may_ask(1'000));
    budget.answered_in_time();
    CHECK(budget.may_ask(1'000));
    budget.wasted_queries(1, 1'000);
    CHECK_FALSE(budget.may_ask(2'999));
    budget.saved_query();
    CHECK(budget.may_ask(1'000));
}

} // namespace sacache::test
