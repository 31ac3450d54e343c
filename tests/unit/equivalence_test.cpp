#include "mad/record_shape.hpp"
#include "qos/policy_classes.hpp"
#include "table/policy.hpp"

#include <doctest/doctest.h>
#include <random>

namespace sacache {
namespace {

// ServiceIDs 10 to 19 and 30 to 39 are one class, and so are QoS classes 4 to 7.
const Equivalence two_rules =
    qos::narrowed(Equivalence::without_qos(), {{1, {{10, 19}, {30, 39}}, {}}, {2, {}, {{4, 7}}}});

PathQuery path_to_lid(unsigned lid = 9)
{
    return PathQuery().from(Lid{2}).to(Lid(lid)).pkey(PKey{0xffff});
}

QueryKey get(const PathQuery& query)
{
    return key_of(query, UMAD_METHOD_GET, {});
}

} // namespace

TEST_CASE("a shared key has the lowest equal ServiceID and QoS class, or none, and all else as it was asked")
{
    CHECK(two_rules.shared_key(get(path_to_lid().service_id(35).qos_class(6).traffic_class(3))) ==
          get(path_to_lid().service_id(10).qos_class(4)));
    CHECK(two_rules.shared_key(get(path_to_lid().service_id(20).qos_class(8))) == get(path_to_lid()));
    CHECK(two_rules.shared_key(get(path_to_lid())) == get(path_to_lid()));

    const QueryKey asked = get(path_to_lid().service_id(35).qos_class(6).traffic_class(3));
    CHECK(Equivalence().shared_key(asked) == asked);
    CHECK(QosFields::of(asked).applied_to(two_rules.shared_key(asked)) == asked);
}

TEST_CASE("half a ServiceID and the SL stay in the key")
{
    ibv_path_record record = path_to_lid().service_id(0x1'0000'0001).record();
    record.qosclass_sl = htobe16(0x83);
    const std::uint64_t kept = path_to_lid().mask() | path_mask::sl | 1;
    CHECK(Equivalence::without_qos().shared_key(get({kept | path_mask::qos_class, record})) == get({kept, record}));
}

TEST_CASE("a record matches a learnt shape only if it has the same shared key and the same rule")
{
    Policy policy{.rule_count = 2};
    policy.rules[0] = {.first_service_id = 15, .last_service_id = 24, .conditions = Rule::on_service_id};
    policy.rules[1] = {.first_service_id = 45, .last_service_id = UINT64_MAX, .conditions = Rule::on_service_id};
    const CallerPolicy rules(policy, {});

    std::mt19937 random(1);
    const auto random_query = [&] {
        return path_to_lid(1 + random() % 9).service_id(random() % 50).qos_class(3 + random() % 2);
    };
    int other_ids_matched = 0;
    for (int round = 0; round < 5'000; ++round) {
        const QueryKey first = get(random_query());
        const std::uint64_t id = first.path().service_id();
        RecordShape shape;
        shape.learn(first, first.type().selected_bits(first.mask).value(), two_rules.shared_key(first),
                    rules.decided_alike(id, two_rules.service_ids.range_of(id)));

        const PathQuery next = random_query();
        shape.take_destination(&next.record());
        if (shape.difference(&next.record()))
            continue;
        other_ids_matched += get(next).path().service_id() != id;
        REQUIRE(shape.key() == two_rules.shared_key(get(next)));
        REQUIRE(rules.decide(get(next)).rule == rules.decide(first).rule);
    }
    CHECK(other_ids_matched > 200);
}

} // namespace sacache
