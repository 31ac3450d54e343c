#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <vector>

namespace sacache::fuzz {

// One of the seeds, with a few bytes changed, cut out, repeated or taken from another.
inline std::vector<std::uint8_t> mutated(const std::vector<std::vector<std::uint8_t>>& seeds, std::mt19937& random)
{
    constexpr std::array<std::uint8_t, 10> telling{0, 1, 0x7f, 0x80, 0xff, '[', ']', ',', '\n', '9'};
    const auto below = [&](std::size_t limit) { return static_cast<std::ptrdiff_t>(random() % limit); };
    std::vector<std::uint8_t> input = seeds[below(seeds.size())];
    for (auto changes = 1 + below(4); changes > 0 && !input.empty(); --changes) {
        const auto place = input.begin() + below(input.size());
        const std::vector<std::uint8_t>& other = seeds[below(seeds.size())];
        const auto from = other.begin() + below(other.size() + 1);
        switch (below(8)) {
        case 0:
            input.erase(place, place + below(input.end() - place + 1));
            break;
        case 1:
            input.insert(place, from, from + below(other.end() - from + 1));
            break;
        case 2:
        case 3:
            *place = telling[below(telling.size())];
            break;
        case 4:
        case 5:
            *place ^= 1 << below(8);
            break;
        default:
            *place = random();
        }
    }
    return input;
}

} // namespace sacache::fuzz
