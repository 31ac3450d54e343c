// Text files as people save them. It allocates, so it is not for libsacache.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace sacache {

// Host names are ASCII, so anything else only has to stay foreign.
inline std::string narrowed_utf16(std::string_view utf16, bool big_endian)
{
    constexpr unsigned no_break_space = 0xa0;
    std::string text;
    for (std::size_t at = 0; at + 1 < utf16.size(); at += 2) {
        const unsigned unit = std::uint8_t(utf16[at + big_endian]) | std::uint8_t(utf16[at + !big_endian]) << 8U;
        text += unit < 0x80 ? static_cast<char>(unit) : unit == no_break_space ? ' ' : '?';
    }
    return text;
}

// With "\n" for each line end, and a plain space for all that looks like one.
inline std::string normalized_text(std::string_view contents)
{
    constexpr std::pair<std::string_view, char> stand_ins[] = {
        {"\r\n", '\n'},    {"\r", '\n'},          {"\t", ' '},           {"\x1a", ' '},
        {"\xc2\xa0", ' '}, {"\xef\xbb\xbf", ' '}, {"\xe2\x80\x8b", ' '},
    };
    const bool big_endian = contents.starts_with("\xfe\xff");
    const bool is_wide = big_endian || contents.starts_with("\xff\xfe");
    const std::string narrow = is_wide ? narrowed_utf16(contents.substr(2), big_endian) : std::string();

    std::string text;
    for (std::string_view rest = is_wide ? narrow : contents; !rest.empty();) {
        const auto* found =
            std::ranges::find_if(stand_ins, [&](const auto& each) { return rest.starts_with(each.first); });
        const bool is_replaced = found != std::end(stand_ins);
        text += is_replaced ? found->second : rest.front();
        rest.remove_prefix(is_replaced ? found->first.size() : 1);
    }
    return text;
}

} // namespace sacache
