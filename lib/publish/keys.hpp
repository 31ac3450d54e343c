// Ed25519 keys and their files, and the hash that names a published file.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace sacache::publish {

using PublicKey = std::array<std::uint8_t, 32>;
using Signature = std::array<std::uint8_t, 64>;
using Sha256 = std::array<std::uint8_t, 32>;

class SigningKey {
public:
    using Seed = std::array<std::uint8_t, 32>;

    explicit SigningKey(const Seed& seed);
    SigningKey(const SigningKey&) = default;
    SigningKey& operator=(const SigningKey&) = default;
    ~SigningKey();

    // Throws InputError, also if other users can read the file.
    static SigningKey read(const std::string& path);
    // Writes a new key to `path`, and its public half to `path`.pub. Throws InputError, also if either exists.
    static SigningKey create(const std::string& path);

    const PublicKey& public_key() const { return public_key_; }
    Signature sign(std::string_view message) const;

private:
    std::array<std::uint8_t, 64> secret_{};
    PublicKey public_key_{};
};

bool is_signed_by(const PublicKey& key, std::string_view message, const Signature& signature);

// The line of a .pub file.
std::string key_text(const PublicKey& key);
// One key a line, so that an old and a new one can both be trusted. '#' starts a comment. Both throw InputError, also
// if there is no key.
std::vector<PublicKey> parse_public_keys(std::string_view contents, const std::string& file_name);
std::vector<PublicKey> read_public_keys(const std::string& path);

Sha256 sha256_of(std::string_view bytes);
std::string hash_text(const Sha256& hash);

} // namespace sacache::publish
