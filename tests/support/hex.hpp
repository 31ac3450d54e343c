#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace sacache::test {

using Bytes = std::vector<uint8_t>;

inline std::string to_hex(std::span<const uint8_t> bytes)
{
    // Raw pointers, because the harness is built without optimization and this is most of its work.
    std::string text(2 * bytes.size(), 0);
    char* digit = text.data();
    for (const uint8_t *byte = bytes.data(), *end = byte + bytes.size(); byte != end; ++byte) {
        *digit++ = "0123456789abcdef"[*byte >> 4];
        *digit++ = "0123456789abcdef"[*byte & 15];
    }
    return text;
}

inline Bytes from_hex(const std::string& text)
{
    const auto value = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
    Bytes bytes(text.size() / 2);
    const char* digits = text.data();
    for (uint8_t *byte = bytes.data(), *end = byte + bytes.size(); byte != end; ++byte, digits += 2)
        *byte = value(digits[0]) << 4 | value(digits[1]);
    return bytes;
}

} // namespace sacache::test
