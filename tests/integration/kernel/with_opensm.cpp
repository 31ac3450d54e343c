// with-opensm PROGRAM [OPTION...]: starts OpenSM on 2,048 simulated hosts, as the SA of a program that uses GuestRig.
#include "support/fake/channel.hpp"

#include <iostream>

int main(int argc, char** argv)
try {
    using namespace sacache::test;
    const Fabric fabric(with_channel(2048));
    return Process({.arguments = {argv + 1, argv + argc},
                    .environment = {{"QEMU_RIG_CHANNEL", channel_path(fabric)}, {"QEMU_RIG_START", "down"}},
                    .interactive = true})
        .wait(1h);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
