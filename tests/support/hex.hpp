#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace sacache::test {

using Bytes = std::vector<uint8_t>;

inline std::string to_hex(std::span<const uint8_t> bytes)
{
    std::string text;
    for (const uint8_t byte : bytes) {
        text += "0123456789abcdef"[byte >> 4];
        text += "0123456789abcdef"[byte & 15];
    }
    return text;
}

inline Bytes from_hex(const std::string& text)
{
    const auto value = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
    Bytes bytes(text.size() / 2);
    for (size_t i = 0; i < bytes.size(); ++i)
        bytes[i] = value(text[2 * i]) << 4 | value(text[2 * i + 1]);
    return bytes;
}

} // namespace sacache::test
