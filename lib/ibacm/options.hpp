#pragma once

#include "base/clock.hpp"

#include <string>

namespace sacache::ibacm {

// What ibacm_opts.cfg says to the provider. The defaults are ibacm's.
struct Options {
    Millis timeout = 2'000;
    Millis retries = 2;
    std::string hosts_file = "/etc/rdma/ibacm_hosts.data";
    // Name the default partition too, for a request that has no P_Key.
    bool always_send_pkey = false;

    Millis budget() const { return timeout * (retries + 1); }
};

// A bad value is logged, and leaves the default.
Options read_options(const std::string& path);

} // namespace sacache::ibacm
