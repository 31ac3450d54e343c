// Usage: fuzz-driver TARGET
// Runs a target on its seeds and on the same few thousand mutations of them each time. It needs no libFuzzer.
#include "fuzz/mutation.hpp"
#include "fuzz/target.hpp"

int main(int count, char** arguments)
{
    using namespace sacache::fuzz;
    constexpr int mutations = 4'000;
    const Target& target = Target::named(count == 2 ? arguments[1] : "");
    const std::vector<Input> seeds = target.seeds();
    for (const Input& seed : seeds)
        target.run(seed);
    std::mt19937 random(1);
    for (int round = 0; round < mutations; ++round) {
        // A copy has no spare capacity, so a sanitizer sees a read past its end.
        const Input input = mutated(seeds, random);
        target.run(Input(input));
    }
}
