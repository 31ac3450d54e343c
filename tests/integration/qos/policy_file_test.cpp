#include "integration/qos/policies.hpp"
#include "qos/policy_classes.hpp"
#include "support/ibsim/fabric_fixture.hpp"

#include <set>

namespace sacache::test {
namespace {

Equivalence equivalence_of(const std::string& policy, const Equivalence& earlier = Equivalence::without_qos())
{
    return qos::narrowed(earlier, qos::parse_policy(policy).rules);
}

std::string error_in(const std::string& policy)
{
    try {
        equivalence_of(policy);
        return "";
    } catch (const InputError& error) {
        return error.what();
    }
}

// Whether OpenSM takes the file.
bool load_into_opensm(Fabric& fabric, const std::string& policy)
{
    const std::string log = fabric.directory() + "/opensm.log";
    const std::size_t old_size = read_file(log).size();
    fabric.change_qos_policy(policy);
    std::string news;
    REQUIRE(eventually([&] { return contains(news = read_file(log).substr(old_size), "SUBNET UP"); }));
    return !contains(news, "ERR AC03") && !contains(news, "ERR AC04");
}

// Each value at either end of a range is answered like its representative, and the answer changes at `steps` alone.
template <class Ask>
void compare_classes(const ValueClasses& values, uint64_t highest, const std::vector<uint64_t>& steps, Ask ask)
{
    std::set<uint64_t> starts(steps.begin(), steps.end());
    starts.insert(values.starts.begin(), values.starts.begin() + values.count);
    starts.erase(starts.upper_bound(highest), starts.end());
    std::vector<uint64_t> found;
    for (const uint64_t start : starts) {
        for (const uint64_t value : {start, (start - 1) & highest})
            CHECK_MESSAGE(ask(value) == ask(values.representative_of(value)), "value ", value);
        if (start > 0 && ask(start) != ask(start - 1))
            found.push_back(start);
    }
    CHECK(found == steps);
}

} // namespace

TEST_CASE("a policy that OpenSM accepts is accepted, and OpenSM answers alike what we take to be alike")
{
    FabricFixture scene({.hosts = 4, .qos_policy = ulps("")});
    const auto sl_for = [&](const Request& request) { return sl_of(scene.witness.ask(request)); };
    for (const AcceptedPolicy& policy : accepted_policies) {
        CAPTURE(policy.text);
        REQUIRE(load_into_opensm(scene.fabric, policy.text));
        REQUIRE(error_in(policy.text) == "");
        const Equivalence equivalence = equivalence_of(policy.text);
        compare_classes(equivalence.service_ids, UINT64_MAX, policy.service_id_steps, [&](std::optional<uint64_t> id) {
            return sl_for(id ? for_service(scene.path_to(1), *id) : scene.path_to(1));
        });
        compare_classes(equivalence.qos_classes, 0xfff, policy.qos_class_steps, [&](std::optional<uint64_t> value) {
            Request request = scene.path_to(1);
            request.path().qosclass_sl = htobe16(value.value_or(0) << 4);
            return sl_for(request.add_components(value ? path_mask::qos_class : 0));
        });
    }
}

TEST_CASE("a policy that OpenSM rejects is rejected, with its line")
{
    Fabric fabric({.hosts = 4, .qos_policy = ulps("")});
    for (const RejectedPolicy& policy : rejected_policies) {
        CAPTURE(policy.text);
        CHECK_FALSE(load_into_opensm(fabric, policy.text));
        CHECK(error_in(policy.text).substr(0, policy.error.size()) == policy.error);
    }
}

TEST_CASE("the error for a policy saved on Windows says what OpenSM dislikes")
{
    check_mentions(error_in("qos-ulps\r\n"), "OpenSM accepts no carriage returns");
    check_mentions(error_in("\xef\xbb\xbfqos-ulps\n"), "no byte order mark");
}

TEST_CASE("ServiceIDs are equal exactly if the same rules name them")
{
    const ValueClasses ids =
        equivalence_of(ulps("any, service-id 10-29, 50-59 : 1\nany, service-id 20-39 : 2\n")).service_ids;
    CHECK(!ids.representative_of(9));
    CHECK(ids.representative_of(19) == 10);
    CHECK(ids.representative_of(29) == 20);
    CHECK(ids.representative_of(39) == 30);
    CHECK(!ids.representative_of(40));
    CHECK(ids.representative_of(55) == 10);
    CHECK(ids.range_of(55) == ValueRange{50, 59});
    CHECK(ids.range_of(60) == ValueRange{60, UINT64_MAX});
}

TEST_CASE("a rule for all ServiceIDs tells them from a query that names none")
{
    const Equivalence equivalence = equivalence_of(ulps("any, service-id 0-0xffffffffffffffff : 1\n"));
    CHECK(equivalence.service_ids.representative_of(77) == 0);
    CHECK(!equivalence.qos_classes.representative_of(77));
}

TEST_CASE("what an earlier policy told apart stays apart under the next")
{
    const Equivalence earlier = equivalence_of(ulps("any, service-id 10-19 : 1\n"));
    const Equivalence both = equivalence_of(ulps("any, service-id 15-29 : 1\n"), earlier);
    CHECK(both == equivalence_of(ulps("any, service-id 10-19 : 1\nany, service-id 15-29 : 1\n")));
    CHECK(equivalence_of(ulps(""), earlier) == earlier);
}

TEST_CASE("a policy past a limit is refused, with the line that passes it")
{
    const auto rules = [](unsigned count, unsigned stride) {
        std::string text;
        for (unsigned i = 0; i < count; ++i)
            text += "any, service-id " + std::to_string(1 + i * stride) + " : 1\n";
        return ulps(text);
    };
    CHECK(error_in(rules(127, 2)) == "");
    CHECK(error_in(rules(128, 2)) == "line 130: the rules cut the ServiceIDs into more than 255 ranges");
    CHECK(error_in(rules(1024, 0)) == "");
    CHECK(error_in(rules(1025, 0)) == "line 1027: more than 1024 rules name a ServiceID or a QoS class");
    check_mentions(error_in(port_group("name: " + std::string(20'000, 'x') + "\n")), "line 2: a name or description");
}

} // namespace sacache::test
