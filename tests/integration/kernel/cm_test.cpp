// The CM plug-in on the real ib_umad. The peer is one more process of this host.
#include "integration/cm/rank.hpp"
#include "support/fake/channel.hpp"
#include "support/qemu/guest_rig.hpp"

namespace sacache::test {

TEST_CASE("without ib_cm, ranks share a Service ID, and the class is free again after they have gone")
{
    const auto rig = make_rig();
    {
        CmRank peer(rig->plain());
        std::vector<CmRank> ranks;
        for (unsigned rank = 0; rank < 3; ++rank)
            REQUIRE(ranks.emplace_back(rig->plain()).listen(rank) > 0);
        check_whole_connections(peer, ranks, rig_host(0).lid, rig_host(0).lid);
        peer.send(rig_host(0).lid, cm_request(7, 9));
        const auto reject = peer.expect(UMAD_CM_ATTR_REJ);
        CHECK(reject.reject_reason() == 8);
        CHECK(reject.remote_id() == 7);
    }
    CmRank direct(rig->plain().with("SACACHE_MODE", "off"));
    CHECK(eventually([&] { return direct.registration >= 0 || direct.call("register") >= 0; }));
}

TEST_CASE("with ib_cm, the registration fails as it does without sacache, and a listen says why")
{
    const auto rig = make_rig();
    run_in_shell("modprobe ib_cm");
    CmRank rank(rig->plain());
    CHECK(rank.registration == -EPERM);
    const std::string refusal = rank.tell(CmRank::listen_line(0));
    CHECK(std::stoi(refusal) == -EBUSY);
    CHECK(contains(refusal, "ib_cm"));

    run_in_shell("rmmod ib_cm");
    CHECK(rank.call("register") >= 0);
    CHECK(rank.listen(0) > 0);
}

} // namespace sacache::test
