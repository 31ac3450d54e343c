// Holds beside real IPoIB, which makes its own groups again as soon as a new SM asks it to.
#include "support/qemu/guest_fabric.hpp"

#include <doctest/doctest.h>
#include <iostream>

namespace sacache::test {
namespace {

struct SmRestartFixture : GuestFabric {
    SmRestartFixture()
    {
        start_agent();
        holder.emplace(cached());
        observer.emplace(plain());
    }

    uint16_t join() { return be16toh(holder->ask(join_request(group, gid(0))).member().mlid); }

    // A new SM gives this MLID to the first group that IPoIB makes.
    uint16_t join_before_ipoib()
    {
        constexpr uint16_t lowest_free_mlid = 0xc001;
        mark_changed();
        set_ipoib("down");
        REQUIRE(eventually([&] {
            holder->ask(leave_request(group, gid(0)));
            return join() == lowest_free_mlid;
        }));
        set_ipoib("up");
        REQUIRE(eventually([&] { return run(plain({"busybox", "ping", "-c1", "-W1", ip(1)})).status == 0; }));
        return lowest_free_mlid;
    }

    void set_ipoib(const std::string& state) const
    {
        for (int host = 0; host < GuestOptions().hosts; ++host)
            REQUIRE(run(on(host, plain({"ip", "link", "set", "ib" + std::to_string(host), state}))).status == 0);
    }

    int count_broken_holds(int restarts, bool has_lowest_mlid)
    {
        int broken = 0;
        for (int restart = 0; restart < restarts; ++restart) {
            const uint16_t before = has_lowest_mlid ? join_before_ipoib() : join();
            restart_sm();
            REQUIRE(eventually([&] { return observer->join_state(group, gid(0)) == 1; }, 15s));
            const bool is_broken = be16toh(observer->ask(group_query(group)).member().mlid) != before;
            CHECK(port_status()["multicast"]["broken_holds"] == int{is_broken});
            broken += is_broken;
        }
        std::cout << "# " << broken << " of " << restarts << " restarts broke the hold" << std::endl;
        return broken;
    }

    RawGid group = test_mgid(1);
    std::optional<Client> holder;
    std::optional<Client> observer;
};

} // namespace

TEST_CASE_FIXTURE(SmRestartFixture, "a hold keeps its MLID through an SM restart beside IPoIB")
{
    CHECK(count_broken_holds(1, false) == 0);
}

// These two run only with --no-skip.
TEST_CASE_FIXTURE(SmRestartFixture, "a hold keeps its MLID through 20 SM restarts beside IPoIB" * doctest::skip())
{
    CHECK(count_broken_holds(20, false) == 0);
}

TEST_CASE_FIXTURE(SmRestartFixture,
                  "through 20 SM restarts, a hold that races IPoIB for its MLID is kept or shown as broken" *
                      doctest::skip())
{
    count_broken_holds(20, true);
}

} // namespace sacache::test
