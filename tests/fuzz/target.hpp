// A fuzz target feeds any bytes to one family of parsers, and aborts if one of them breaks a promise.
#pragma once

#include "base/bytes.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

namespace sacache::fuzz {

using Input = std::vector<std::uint8_t>;

// Defining one at namespace scope adds it to the list.
class Target {
public:
    using Run = void (*)(Bytes input);
    // Well-formed inputs to start from.
    using Seeds = std::vector<Input> (*)();

    Target(const char* target_name, Run run_input, Seeds make_seeds) noexcept;

    // Exits with a list of the names if there is no such target.
    static const Target& named(const std::string& name);

    const char* name;
    Run run;
    Seeds seeds;

private:
    const Target* next_;
};

[[noreturn]] void broken_promise(const char* promise);

inline void expect(bool holds, const char* promise)
{
    if (!holds)
        broken_promise(promise);
}

// Removes a T from the front. Bytes that the input lacks are zero. T must be valid with any bytes.
template <class T>
T take(Bytes& input)
{
    std::array<std::uint8_t, sizeof(T)> bytes{};
    const std::size_t size = std::min(input.size(), bytes.size());
    std::copy_n(input.begin(), size, bytes.begin());
    input = input.subspan(size);
    return load<T>(bytes.data());
}

inline std::string_view text_of(Bytes input)
{
    return {reinterpret_cast<const char*>(input.data()), input.size()};
}

inline Input input_of(std::string_view text)
{
    return {text.begin(), text.end()};
}

inline Input joined(std::initializer_list<Bytes> parts)
{
    Input input;
    for (const Bytes part : parts)
        input.insert(input.end(), part.begin(), part.end());
    return input;
}

// A file in memory with those contents, which lasts until the next call.
int file_with(Bytes contents);

} // namespace sacache::fuzz
