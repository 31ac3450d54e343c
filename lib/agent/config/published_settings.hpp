#pragma once

#include "base/clock.hpp"

#include <string>
#include <vector>

namespace sacache {

// The [published] table: where hosts find the tables of their publishers.
struct PublishedSettings {
    static constexpr std::size_t max_urls = 32;

    // Of the publishers' output directories, without a closing slash. Each port takes those of its own subnet.
    std::vector<std::string> urls;
    std::string public_key_file;
    // The certificates that vouch for an https server. Empty for the system's.
    std::string ca_file;
    Millis poll_interval = 10'000;

    bool operator==(const PublishedSettings&) const = default;
};

} // namespace sacache
