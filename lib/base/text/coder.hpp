// Writes and reads binary files, with numbers in big-endian order. The two classes have the same calls, so that one
// description of a layout serves both.
#pragma once

#include "base/bytes.hpp"
#include "base/clock.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace sacache {

// Its text continues a sentence that starts with the file's name.
struct BadFormat : std::runtime_error {
    using runtime_error::runtime_error;
};

// So that sums of times cannot overflow.
inline constexpr Millis max_coded_time = Millis{1} << 48;

class Encoder {
public:
    template <class T>
    void number(const T& value)
    {
        for (std::size_t shift = 8 * sizeof value; shift > 0;)
            bytes += static_cast<char>(static_cast<std::uint64_t>(value) >> (shift -= 8));
    }
    template <class T>
    void verbatim(const T& value)
    {
        bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
    void time(Millis value) { number(std::clamp<Millis>(value, 0, max_coded_time)); }
    void age(Millis asked_at) { time(-asked_at); }
    // A string, or a vector of bytes.
    template <class Container>
    void byte_list(const Container& items)
    {
        number(static_cast<std::uint32_t>(items.size()));
        bytes.append(items.begin(), items.end());
    }
    template <class T, class Each>
    void list(const std::vector<T>& items, Each each)
    {
        number(static_cast<std::uint32_t>(items.size()));
        // NOLINTNEXTLINE(performance-for-range-copy): `each` also decodes, so it takes what it may change.
        for (T item : items)
            each(*this, item);
    }

    std::string bytes;
};

// Every call throws BadFormat.
class Decoder {
public:
    explicit Decoder(std::string_view bytes) : rest_(bytes) {}

    std::string_view take(std::size_t size)
    {
        if (size > rest_.size())
            throw BadFormat("ends too early");
        return std::exchange(rest_, rest_.substr(size)).substr(0, size);
    }
    template <class T>
    void number(T& value)
    {
        std::uint64_t sum = 0;
        for (const char byte : take(sizeof value))
            sum = sum << 8 | static_cast<std::uint8_t>(byte);
        value = static_cast<T>(sum);
    }
    template <class T>
    T next()
    {
        T value{};
        number(value);
        return value;
    }
    template <class T>
    void verbatim(T& value)
    {
        value = load<T>(take(sizeof value).data());
    }
    void time(Millis& value)
    {
        number(value);
        if (value < 0 || value > max_coded_time)
            throw BadFormat("has an invalid timestamp");
    }
    void age(Millis& asked_at)
    {
        time(asked_at);
        asked_at = -asked_at;
    }
    template <class Container>
    void byte_list(Container& items)
    {
        const std::string_view taken = take(next<std::uint32_t>());
        items.assign(taken.begin(), taken.end());
    }
    template <class T, class Each>
    void list(std::vector<T>& items, Each each)
    {
        for (auto left = next<std::uint32_t>(); left > 0; --left)
            each(*this, items.emplace_back());
    }
    void expect_end() const
    {
        if (!rest_.empty())
            throw BadFormat("has bytes after its end");
    }

private:
    std::string_view rest_;
};

} // namespace sacache
