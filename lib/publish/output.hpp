#pragma once

#include "base/fd.hpp"
#include "publish/format.hpp"

#include <set>

namespace sacache::publish {

// The directory that a publisher writes and a server carries. Readers see one whole generation or the next, since the
// manifest is replaced last. Every call throws InputError, which names the file and the cause.
class OutputDirectory {
public:
    // Makes the directory if need be, and locks it against another publisher.
    explicit OutputDirectory(std::string path);

    // Then removes the files of all generations but this one and the one before, which hosts may still be fetching.
    // Returns the size of the generation's files in bytes.
    std::size_t write(const Generation& generation, const SigningKey& key);
    // Signs the last write()'s manifest again, with that Pass::confirmed_at. Call it every confirm_interval for as long
    // as nothing has changed: a host that has just started, or lost its notices, relies on it.
    void confirm(WallTime confirmed_at, const SigningKey& key);

    static constexpr Millis confirm_interval = 5'000;

private:
    std::set<std::string> files_in_use() const;
    void write_file(const std::string& name, const std::string& bytes) const;
    void write_manifest(const Manifest& manifest, const SigningKey& key) const;
    void remove_all_but(const std::set<std::string>& kept) const;

    std::string path_;
    Fd lock_;
    std::optional<Manifest> manifest_;
};

} // namespace sacache::publish
