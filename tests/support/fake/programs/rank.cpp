// job-rank PEERS FIRST [DEVICE]: one process of a job that starts. Prints "ready", waits for a line ("gid" or "lid",
// and whether to yield the CPU to others), and asks for the path to each peer, beginning with FIRST. Prints a digest of
// the answers; exits 1 on one that is missing or wrong.
#include "support/fake/programs/port.hpp"

#include <iostream>
#include <sys/resource.h>

int main(int argc, char** argv) // NOLINT(bugprone-exception-escape): an abort is how a test learns of it.
{
    using namespace sacache::test;
    const std::vector<std::string> arguments(argv, argv + argc);
    const int peers = std::stoi(arguments.at(1));
    const int first = std::stoi(arguments.at(2));
    const SaPort port(argv[3]);
    std::cout << "ready" << std::endl;
    std::string how;
    bool yielding = false;
    std::cin >> how >> yielding;

    // The model's paths are known beforehand; OpenSM's are checked by comparing digests.
    const bool on_model = getenv(model_sa_variable) != nullptr;
    // A sum, so that it does not depend on where the rank begins.
    size_t digest = 0;
    for (int step = 0; step < peers; ++step) {
        const auto peer = rig_host((first + step) % peers);
        auto response = port.ask(how == "lid" ? path_by_lid(port.self().lid, peer.lid)
                                              : path_by_gid(port.self().gid(), peer.gid()));
        if (!response.ok() || be16toh(response.path().dlid) != peer.lid ||
            (on_model && bytes_of(response.path()) != bytes_of(path_between(port.self(), peer)))) {
            std::cerr << "LID " << peer.lid << ": " << response.content() << '\n';
            return 1;
        }
        // Not before, or an agent that this rank starts would inherit it.
        if (step == 0 && yielding)
            setpriority(PRIO_PROCESS, 0, 19);
        static_cast<umad_hdr*>(umad_get_mad(response.buffer.data()))->tid = 0;
        digest +=
            std::hash<std::string_view>()({reinterpret_cast<char*>(response.buffer.data()), response.buffer.size()});
    }
    std::cout << digest << '\n';
}
