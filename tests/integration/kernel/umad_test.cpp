// What only the real kernel can show. The cases of switch/contract_test.cpp run beside these.
#include "integration/switch/contract.hpp"
#include "support/qemu/guest_rig.hpp"

#include <doctest/doctest.h>

namespace sacache::test {

TEST_CASE("an ordinary user cannot open the port")
{
    check_scenario(*make_rig(), "no-access", Again::hits);
}

TEST_CASE("the CM class is free only while ib_cm is not loaded")
{
    check_scenario(*make_rig(), "cm-class-free", Again::hits);
    run_in_shell("modprobe ib_cm");
    check_scenario(*make_rig(), "cm-class-taken", Again::hits);
    run_in_shell("rmmod ib_cm");
}

} // namespace sacache::test
