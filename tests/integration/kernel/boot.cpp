// kernel-tests [DOCTEST OPTION...]: starts OpenSM on 2,048 simulated hosts, boots the kernel rig as the first of them,
// and runs the guest's tests there. Exits 77 if there is no QEMU or no kernel.
#include "support/fake/channel.hpp"

#include <iostream>

int main(int argc, char** argv)
try {
    using namespace sacache::test;
    const auto rig = source_path("tests/support/qemu/run");
    if (const auto prepared = run({{rig, "--prepare"}}, 10 * wait_limit); prepared.status != 0) {
        std::cout << (prepared.status == 77 ? "SKIPPED: " : "") << prepared.err;
        return prepared.status;
    }

    const Fabric fabric(with_channel(2048));
    Command guest{{rig, build_path("tests/integration/kernel/guest-tests")},
                  {{"KERNEL_RIG_CHANNEL", channel_path(fabric)},
                   {"KERNEL_RIG_GID", sysfs_form(rig_host(0).gid())},
                   {"KERNEL_RIG_LID", std::to_string(rig_host(0).lid)},
                   {"KERNEL_RIG_SM_LID", std::to_string(rig_sm_lid)}},
                  fabric.directory()};
    guest.arguments.insert(guest.arguments.end(), argv + 1, argv + argc);
    const auto outcome = run(guest, 15 * wait_limit);
    std::cout << outcome.out << outcome.err;
    return outcome.status;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
