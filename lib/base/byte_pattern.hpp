#pragma once

#include "base/bytes.hpp"

#include <array>

namespace sacache {

// Two words in one vector register, where the processor has them.
using WordPair [[gnu::vector_size(16)]] = std::uint64_t;

[[gnu::always_inline]] inline std::uint64_t either_word(WordPair pair)
{
    return pair[0] | pair[1];
}

// Remembers 16 bytes at each of some offsets. Leave out the fields that a caller has only just written: a load that is
// wider than their store has to wait for it.
template <std::size_t... offsets>
class BytePattern {
public:
    void learn(const void* start)
    {
        expected_ = {load<WordPair>(static_cast<const std::uint8_t*>(start) + offsets)...};
    }

    // Zero if `start` has the same bytes there.
    [[gnu::always_inline]] WordPair difference(const void* start) const
    {
        WordPair bits{};
        std::size_t i = 0;
        ((bits |= load<WordPair>(static_cast<const std::uint8_t*>(start) + offsets) ^ expected_[i++]), ...);
        return bits;
    }

private:
    std::array<WordPair, sizeof...(offsets)> expected_{};
};

} // namespace sacache
