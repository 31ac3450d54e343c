#include "agent/published/remote_directory.hpp"

#include <fmt/core.h>

namespace sacache::published {
namespace {

constexpr Millis manifest_timeout = 10'000;
constexpr Millis file_timeout = 120'000;

// Puts the file's name before whatever goes wrong with it.
template <class Read>
auto reading(const char* name, Read read)
{
    try {
        return read();
    } catch (const std::runtime_error& error) {
        throw std::runtime_error(fmt::format("{} {}", name, error.what()));
    }
}

} // namespace

FileCache::Contents FileCache::find(Kind kind, const publish::FileRef& file) const
{
    const std::lock_guard lock(mutex_);
    return files_[raw(kind)].first == file ? files_[raw(kind)].second : nullptr;
}

void FileCache::keep(Kind kind, const publish::FileRef& file, Contents contents)
{
    const std::lock_guard lock(mutex_);
    files_[raw(kind)] = {file, std::move(contents)};
}

RemoteDirectory::RemoteDirectory(std::string url, const PublishedSettings& settings, std::shared_ptr<FileCache> cache)
    : url_(std::move(url)), public_key_file_(settings.public_key_file), cache_(std::move(cache)),
      downloader_(settings.ca_file)
{
}

publish::Manifest RemoteDirectory::manifest(int cancel_fd)
{
    const std::vector<publish::PublicKey> keys = publish::read_public_keys(public_key_file_);
    return reading("the manifest", [&] {
        // A bad copy may have the ETag of the good one, so only one that has passed is kept.
        Downloader::File copy = std::exchange(manifest_, {});
        if (auto fresh = downloader_.get({url_ + '/' + publish::manifest_name, publish::max_manifest_size,
                                          manifest_timeout, copy.etag, cancel_fd})) {
            cache_->downloaded_bytes += fresh->bytes.size();
            copy = std::move(*fresh);
        }
        publish::Manifest manifest = publish::decode_manifest(copy.bytes, keys);
        manifest_ = std::move(copy);
        return manifest;
    });
}

FileCache::Contents RemoteDirectory::fetch(FileCache::Kind kind, const publish::ViewFiles& view,
                                           const publish::FileRef& file, int cancel_fd)
{
    if (auto kept = cache_->find(kind, file))
        return kept;
    auto contents = std::make_shared<const std::string>(
        downloader_.get({url_ + '/' + view.path_of(file), file.size, file_timeout, "", cancel_fd}).value().bytes);
    cache_->downloaded_bytes += contents->size();
    file.check(*contents);
    cache_->keep(kind, file, contents);
    return contents;
}

std::vector<publish::Port> RemoteDirectory::ports(const publish::ViewFiles& view, int cancel_fd)
{
    return reading("the file of ports",
                   [&] { return publish::decode_ports(*fetch(FileCache::Kind::ports, view, view.ports, cancel_fd)); });
}

std::vector<NodeRecord> RemoteDirectory::nodes(const publish::ViewFiles& view, int cancel_fd)
{
    return reading("the file of names",
                   [&] { return publish::decode_nodes(*fetch(FileCache::Kind::nodes, view, view.nodes, cancel_fd)); });
}

std::vector<publish::FileRef> RemoteDirectory::classes(const publish::ViewFiles& view, int cancel_fd)
{
    return reading("the file of classes", [&] {
        return publish::decode_classes(*fetch(FileCache::Kind::classes, view, view.classes, cancel_fd));
    });
}

publish::HostClass RemoteDirectory::tables(const publish::ViewFiles& view, const publish::FileRef& file,
                                           std::size_t port_count, int cancel_fd)
{
    return reading("the file of tables", [&] {
        return publish::decode_tables(*fetch(FileCache::Kind::tables, view, file, cancel_fd), port_count);
    });
}

} // namespace sacache::published
