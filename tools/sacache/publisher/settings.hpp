#pragma once

#include "agent/config/config.hpp"
#include "publish/keys.hpp"
#include "publish/pass.hpp"

namespace sacache {

// From the command line.
struct PublisherOptions {
    std::string key_file;
    std::string output;
    std::string port;
    std::string config_path;
    bool merges_leaves = false;
};

// What a publisher reads at its start and on SIGHUP.
struct PublisherSettings {
    // Throws InputError or publish::Refusal.
    explicit PublisherSettings(const PublisherOptions& options);

    publish::SigningKey key;
    Config config;
    std::uint64_t sa_key = 0;
};

// The queries that hosts make besides the one with no P_Key, the most useful first: RDMA CM's in each partition, and
// then those that name only the P_Key.
std::vector<publish::QueryKind> further_kinds(const publish::PKeySet& pkeys, const Equivalence& equivalence,
                                              std::size_t max_count);

} // namespace sacache
