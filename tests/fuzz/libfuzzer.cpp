// libFuzzer's way in. FUZZ_TARGET names the target, whose seeds are written to the directory FUZZ_CORPUS if that is
// set.
#include "fuzz/target.hpp"

#include <fstream>

namespace {

const sacache::fuzz::Target* chosen_target = nullptr;

} // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/)
{
    const char* name = std::getenv("FUZZ_TARGET");
    chosen_target = &sacache::fuzz::Target::named(name ? name : "");
    if (const char* corpus = std::getenv("FUZZ_CORPUS")) {
        int number = 0;
        for (const auto& seed : chosen_target->seeds())
            std::ofstream(corpus + ("/seed-" + std::to_string(++number))) << sacache::fuzz::text_of(seed);
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size)
{
    chosen_target->run({data, size});
    return 0;
}
