#include "publish/keys.hpp"

#include "base/atomic_file.hpp"
#include "base/text/text_file.hpp"

#include <cstring>
#include <optional>
#include <sodium.h>

namespace sacache::publish {
namespace {

// The labels keep either half from being taken for the other, or for the relay's key.
constexpr std::string_view public_label = "sacache-public-key";
constexpr std::string_view secret_label = "sacache-signing-key";
constexpr std::size_t max_public_key_file = 64 << 10;
constexpr std::size_t max_public_key_line = 4 << 10;

using KeyBytes = std::array<std::uint8_t, 32>;

void start_sodium()
{
    if (sodium_init() < 0)
        throw std::runtime_error("libsodium does not start");
}

const std::uint8_t* data_of(std::string_view text)
{
    return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::string labelled(std::string_view label, const KeyBytes& bytes)
{
    char text[sodium_base64_ENCODED_LEN(sizeof bytes, sodium_base64_VARIANT_ORIGINAL)];
    sodium_bin2base64(text, sizeof text, bytes.data(), bytes.size(), sodium_base64_VARIANT_ORIGINAL);
    return fmt::format("{} {}", label, text);
}

std::optional<KeyBytes> parse_labelled(std::string_view label, std::string_view line)
{
    const auto words = split(line, " \t");
    KeyBytes bytes;
    std::size_t size = 0;
    if (words.size() != 2 || lower_case(words[0]) != label ||
        sodium_base642bin(bytes.data(), bytes.size(), words[1].data(), words[1].size(), nullptr, &size, nullptr,
                          sodium_base64_VARIANT_ORIGINAL) != 0 ||
        size != bytes.size())
        return {};
    return bytes;
}

void write_key_file(const std::string& path, const std::string& line, mode_t mode)
{
    if (const std::string contents = line + '\n'; !replace_file_durably(path.c_str(), contents, mode)) {
        const int cause = errno;
        throw InputError(fmt::format("cannot write {}: {}", printable(path), std::strerror(cause)), cause);
    }
}

} // namespace

SigningKey::SigningKey(const Seed& seed)
{
    start_sodium();
    crypto_sign_seed_keypair(public_key_.data(), secret_.data(), seed.data());
}

SigningKey::~SigningKey()
{
    sodium_memzero(secret_.data(), secret_.size());
}

SigningKey SigningKey::read(const std::string& path)
{
    const auto seed = parse_labelled(secret_label, read_secret(path));
    if (!seed)
        throw InputError(printable(path) + " is not a signing key (make one with: sacache publish --new-key FILE)");
    return SigningKey(*seed);
}

SigningKey SigningKey::create(const std::string& path)
{
    for (const std::string& name : {path, path + ".pub"})
        if (struct stat status; lstat(name.c_str(), &status) == 0)
            throw InputError(printable(name) + " exists already, and a key is never overwritten", EEXIST);
    start_sodium();
    Seed seed;
    randombytes_buf(seed.data(), seed.size());
    SigningKey key(seed);
    write_key_file(path, labelled(secret_label, seed), 0600);
    write_key_file(path + ".pub", key_text(key.public_key()), 0644);
    return key;
}

Signature SigningKey::sign(std::string_view message) const
{
    Signature signature;
    crypto_sign_detached(signature.data(), nullptr, data_of(message), message.size(), secret_.data());
    return signature;
}

bool is_signed_by(const PublicKey& key, std::string_view message, const Signature& signature)
{
    start_sodium();
    return crypto_sign_verify_detached(signature.data(), data_of(message), message.size(), key.data()) == 0;
}

std::string key_text(const PublicKey& key)
{
    return labelled(public_label, key);
}

std::vector<PublicKey> parse_public_keys(std::string_view contents, const std::string& file_name)
{
    std::vector<PublicKey> keys;
    for_each_line(contents, file_name, max_public_key_line, [&](std::string_view raw_line, std::size_t /*number*/) {
        const std::string line(trimmed(with_plain_spaces(raw_line.substr(0, raw_line.find('#')))));
        if (line.empty())
            return;
        if (line.starts_with(secret_label))
            throw InputError("this is the signing key, which belongs on the publisher alone (use the .pub file)");
        const auto key = parse_labelled(public_label, line);
        if (!key)
            throw InputError("this is not a line of a .pub file from `sacache publish --new-key`");
        keys.push_back(*key);
    });
    if (keys.empty())
        throw InputError(printable(file_name) + " has no public key");
    return keys;
}

std::vector<PublicKey> read_public_keys(const std::string& path)
{
    return parse_public_keys(read_whole_file(path, max_public_key_file, FileCheck::trusted), path);
}

Sha256 sha256_of(std::string_view bytes)
{
    Sha256 hash;
    crypto_hash_sha256(hash.data(), data_of(bytes), bytes.size());
    return hash;
}

std::string hash_text(const Sha256& hash)
{
    char text[2 * sizeof hash + 1];
    return sodium_bin2hex(text, sizeof text, hash.data(), hash.size());
}

} // namespace sacache::publish
