// Addresses as people read them. It allocates, so it is for the agent and the command.
#pragma once

#include "mad/types.hpp"

#include <arpa/inet.h>
#include <cinttypes>
#include <cstdio>
#include <string>

namespace sacache {

inline std::string to_string(const Gid& gid)
{
    char text[INET6_ADDRSTRLEN];
    return inet_ntop(AF_INET6, gid.bytes.data(), text, sizeof text);
}

inline std::string to_hex(std::uint64_t value, int digits)
{
    char text[24];
    std::snprintf(text, sizeof text, "0x%0*" PRIx64, digits, value);
    return text;
}

inline std::string to_string(Guid guid)
{
    return to_hex(raw(guid), 16);
}

inline std::string to_string(PKey pkey)
{
    return to_hex(raw(pkey), 4);
}

} // namespace sacache
