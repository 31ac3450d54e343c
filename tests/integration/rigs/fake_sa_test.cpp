#include "support/fake/channel.hpp"
#include "support/fake/model_sa.hpp"

#include <doctest/doctest.h>
#include <random>

namespace sacache::test {
namespace {

// OpenSM and the model side by side, on the same subnet.
class Twins {
public:
    static constexpr int hosts = small_partition_hosts + 20;

    Twins() : fabric_(with_channel(hosts)), channel_(connect_to_channel(fabric_)) { learn_subnet(); }
    ~Twins() { close(channel_); }

    // Returns the status.
    uint16_t compare(const Request& request)
    {
        CAPTURE(to_hex(bytes_of(request.mad, 128)));
        const auto real = ask_opensm(request);
        REQUIRE(to_hex(model_->answer(self_, request.mad)) == to_hex(real));
        for (const auto& report : model_->take_reports())
            model_reports_.push_back(notice_in(report.packet));
        return be16toh(read_at<umad_hdr>(real).status);
    }

    void compare_reports() const
    {
        CHECK(!model_reports_.empty());
        REQUIRE(model_reports_.size() == real_reports_.size());
        for (size_t index = 0; index < real_reports_.size(); ++index)
            REQUIRE(model_reports_[index] == real_reports_[index]);
    }

private:
    static std::string notice_in(const Bytes& report)
    {
        auto mad = read_at<umad_sa_packet>(report);
        normalize_report(mad);
        return to_hex(bytes_of(mad));
    }

    Bytes ask_opensm(const Request& request)
    {
        write_to_channel(channel_, request.mad);
        for (;;) {
            auto packet = read_from_channel(channel_);
            if (read_at<umad_hdr>(packet).method != UMAD_METHOD_REPORT)
                return packet;
            real_reports_.push_back(notice_in(packet));
        }
    }

    // The model is told who is there, in OpenSM's order, and each link's MTU and rate; the rest is its own.
    void learn_subnet()
    {
        const auto table = ask_opensm(paths_from(rig_host(0).gid(), 0xffff));
        std::vector<Destination> destinations;
        size_t sm = 0;
        for (size_t at = sa_header_size; at < table.size(); at += sizeof(ibv_path_record)) {
            const auto path = read_at<ibv_path_record>(table, at);
            const Destination found{.guid = be64toh(path.dgid.global.interface_id),
                                    .lid = be16toh(path.dlid),
                                    .mtu = umad_sa_get_rate_mtu_or_life(path.mtu),
                                    .rate = umad_sa_get_rate_mtu_or_life(path.rate)};
            if (found.lid == rig_sm_lid)
                sm = destinations.size();
            if (found.lid == rig_host(0).lid)
                self_ = destinations.size();
            destinations.push_back(found);
        }
        REQUIRE(destinations.size() > hosts);
        model_.emplace(destinations, sm).mimic_group_leak();
    }

    Fabric fabric_;
    int channel_;
    std::optional<ModelSa> model_;
    size_t self_ = 0;
    std::vector<std::string> real_reports_, model_reports_;
};

Request random_path_query(std::mt19937& random)
{
    using namespace path_mask;
    const auto pick = [&](std::initializer_list<uint64_t> choices) {
        return choices.begin()[random() % choices.size()];
    };
    const auto from = rig_host(static_cast<int>(pick({0, 0, 1})));
    // Now and then one that is not there, nor is a switch.
    const auto to = rig_host(random() % 10 ? static_cast<int>(random() % Twins::hosts) : 5000);
    auto path = path_between(from, to, pick({0xffff, small_partition, 0x8123}));
    path.reversible_numpath = 0x81;
    const uint64_t components = pick({sgid, slid}) | pick({dgid, dlid}) | pick({0, pkey}) | pick({0, reversible}) |
                                pick({0, path_count}) | pick({0, service_id});
    auto request =
        request_with(pick({UMAD_METHOD_GET, UMAD_SA_METHOD_GET_TABLE}), UMAD_SA_ATTR_PATH_REC, components, path);
    request.mad.mad_hdr.attr_mod = pick({0, 0x1234});
    return request;
}

Request random_member_request(std::mt19937& random)
{
    const auto mgid = test_mgid(random() % 3);
    const auto self = rig_host(0).gid();
    const uint8_t state = 1 + random() % 7;
    auto join = join_request(mgid, self, state);
    join.member().mlid = htobe16(0xc010 + mgid.back());
    switch (random() % 8) {
    case 0:
        return group_query(mgid, random() % 2 ? +UMAD_METHOD_GET : +UMAD_SA_METHOD_GET_TABLE);
    case 1:
        return with_sa_key(membership_query(mgid, self), random() % 2);
    case 2:
        join.member().qkey = htobe32(random() % 2);
        return join;
    case 3:
        join.mad.comp_mask = leave_request(mgid, self).mad.comp_mask;
        return join;
    case 4:
        return join;
    default:
        return leave_request(mgid, self, state);
    }
}

} // namespace

TEST_CASE("the fake fabric's SA gives OpenSM's bytes for paths, tables, joins, leaves and Reports")
{
    Twins twins;
    for (const uint16_t pkey : {uint16_t{0xffff}, small_partition})
        twins.compare(paths_from(rig_host(0).gid(), pkey));

    const auto own_subscriptions = subscriptions_query(rig_host(0).gid());
    twins.compare(own_subscriptions);
    twins.compare(subscription_request(UMAD_SM_MGID_CREATED_TRAP, false));
    twins.compare(subscription_request(UMAD_SM_MGID_CREATED_TRAP, true));
    twins.compare(own_subscriptions);
    twins.compare(subscription_request(UMAD_SM_MGID_DESTROYED_TRAP, true));

    std::mt19937 random(1);
    std::map<uint16_t, int> statuses;
    for (int step = 0; step < 1000; ++step) {
        ++statuses[twins.compare(random_path_query(random))];
        ++statuses[twins.compare(random_member_request(random))];
    }
    // The fourth bit comes last, since the order in which OpenSM leaks a group leaves that group for good.
    const auto self = rig_host(0).gid();
    for (const uint8_t first_left : {8, 1}) {
        auto join = join_request(test_mgid(9), self, 9);
        join.member().mlid = htobe16(0xc020);
        for (const auto& request : {join, leave_request(test_mgid(9), self, first_left),
                                    leave_request(test_mgid(9), self, 9 - first_left), group_query(test_mgid(9))})
            twins.compare(request);
    }
    CHECK(twins.compare(join_request(make_gid(0xff12'a01b'fe80'0000, 1), self)) != 0);

    CHECK(statuses[0] > 500);
    CHECK(statuses.size() >= 4);
    twins.compare_reports();
}

} // namespace sacache::test
