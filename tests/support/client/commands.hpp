// The remote-controlled client. It reads one command a line, and answers each with one line. It is linked three ways,
// since what a program is linked with decides whether it has sacache: see meson.build.
#pragma once

#include "support/hex.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <sstream>

namespace sacache::test {

// Reads its arguments, and returns the reply.
using Handler = std::function<std::string(std::istream& words)>;

// A file adds its commands by defining one of these.
struct Commands {
    Commands(std::initializer_list<std::pair<const std::string, Handler>> handlers);
};

// Of umad_commands.cpp.
int umad_port();
void use_mad_agent(int agent);

template <typename Value>
Value next_word(std::istream& words)
{
    Value value{};
    words >> value;
    return value;
}

// Structs travel as their bytes in hex, and several of them as one word.
template <typename T>
std::vector<T> read_all(std::istream& words)
{
    const Bytes bytes = from_hex(next_word<std::string>(words));
    std::vector<T> values(bytes.size() / sizeof(T));
    std::copy_n(bytes.data(), values.size() * sizeof(T), reinterpret_cast<uint8_t*>(values.data()));
    return values;
}

template <typename T>
T read_one(std::istream& words)
{
    return read_all<T>(words).at(0);
}

} // namespace sacache::test
