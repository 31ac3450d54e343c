// The published files, as docs/publishing.md lays them out. Pure functions of bytes.
//
//   manifest      signed; names three files for each view
//   VIEW/HASH     a directory of ports, their names, a list of classes, or one class's tables
#pragma once

#include "base/text/coder.hpp"
#include "publish/generation.hpp"
#include "publish/keys.hpp"

#include <functional>

namespace sacache::publish {

inline constexpr std::uint32_t format_version = 1;
inline constexpr char manifest_name[] = "manifest";
inline constexpr std::size_t max_manifest_size = 4 << 20;
inline constexpr std::size_t max_file_size = 16 << 20;

struct FileRef {
    Sha256 hash{};
    std::uint32_t size = 0;

    static FileRef of(std::string_view bytes) { return {sha256_of(bytes), static_cast<std::uint32_t>(bytes.size())}; }
    // Throws BadFormat unless these are the file's bytes.
    void check(std::string_view bytes) const;
    bool operator==(const FileRef&) const = default;
};

struct ViewFiles {
    PKeySet pkeys;
    FileRef ports;
    FileRef nodes;
    // It has a FileRef for each class.
    FileRef classes;

    // Such as "7fff-8001", or "set-" and a hash for more than 32 P_Keys.
    std::string directory() const;
    std::string path_of(const FileRef& file) const { return directory() + '/' + hash_text(file.hash); }
    bool operator==(const ViewFiles&) const = default;
};

struct Manifest {
    Pass pass;
    std::vector<ViewFiles> views;
};

// Calls `write` with each file but the manifest. Throws BadFormat if one is past the limits.
using FileWriter = std::function<void(const std::string& path, const std::string& bytes)>;
Manifest encode_files(const Generation& generation, const FileWriter& write);
std::string encode_manifest(const Manifest& manifest, const SigningKey& key);

// All of these throw BadFormat. The signature is checked before anything else is read.
Manifest decode_manifest(std::string_view bytes, std::span<const PublicKey> trusted);
// For the publisher, which reads what it wrote under any key.
Manifest decode_unverified_manifest(std::string_view bytes);
std::vector<Port> decode_ports(std::string_view bytes);
std::vector<NodeRecord> decode_nodes(std::string_view bytes);
std::vector<FileRef> decode_classes(std::string_view bytes);
HostClass decode_tables(std::string_view bytes, std::size_t port_count);

} // namespace sacache::publish
