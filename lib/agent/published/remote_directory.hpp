// Reads and checks a publisher's files. It all blocks, so it runs on a Worker.
#pragma once

#include "agent/config/published_settings.hpp"
#include "agent/published/downloader.hpp"
#include "publish/format.hpp"

#include <atomic>
#include <mutex>

namespace sacache::published {

// The last file of each kind that a port has fetched from any URL. Most are the same in the next generation.
class FileCache {
public:
    enum class Kind { ports, nodes, classes, tables };
    using Contents = std::shared_ptr<const std::string>;

    // Null unless it is that file.
    Contents find(Kind kind, const publish::FileRef& file) const;
    void keep(Kind kind, const publish::FileRef& file, Contents contents);

    std::atomic<std::uint64_t> downloaded_bytes = 0;

private:
    mutable std::mutex mutex_;
    std::array<std::pair<publish::FileRef, Contents>, 4> files_;
};

// One URL. It serves one thread at a time, and throws std::runtime_error with a sentence that names the file.
class RemoteDirectory {
public:
    RemoteDirectory(std::string url, const PublishedSettings& settings, std::shared_ptr<FileCache> cache);

    // The keys are read each time, so that a new one needs no reload.
    publish::Manifest manifest(int cancel_fd);
    std::vector<publish::Port> ports(const publish::ViewFiles& view, int cancel_fd);
    std::vector<NodeRecord> nodes(const publish::ViewFiles& view, int cancel_fd);
    std::vector<publish::FileRef> classes(const publish::ViewFiles& view, int cancel_fd);
    publish::HostClass tables(const publish::ViewFiles& view, const publish::FileRef& file, std::size_t port_count,
                              int cancel_fd);

private:
    FileCache::Contents fetch(FileCache::Kind kind, const publish::ViewFiles& view, const publish::FileRef& file,
                              int cancel_fd);

    std::string url_;
    std::string public_key_file_;
    std::shared_ptr<FileCache> cache_;
    Downloader downloader_;
    Downloader::File manifest_;
};

} // namespace sacache::published
