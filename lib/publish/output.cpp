#include "publish/output.hpp"

#include "base/atomic_file.hpp"
#include "base/text/text_file.hpp"

#include <filesystem>

namespace sacache::publish {
namespace {

constexpr mode_t readable_by_all = 0644;

void fail_unless(bool succeeded, const char* action, const std::string& path)
{
    if (const int cause = errno; !succeeded)
        throw InputError(fmt::format("cannot {} {}: {}", action, printable(path), std::strerror(cause)), cause);
}

// An existing one keeps its mode, by which an administrator may have restricted it.
void make_directory(const std::string& path)
{
    std::error_code error;
    if (std::filesystem::create_directories(path, error))
        fail_unless(chmod(path.c_str(), 0755) == 0, "set the mode of", path);
    errno = error.value();
    fail_unless(!error, "make the directory", path);
}

bool has_contents(const std::string& path, const std::string& bytes)
{
    try {
        return read_whole_file(path, max_file_size, FileCheck::no_wait) == bytes;
    } catch (const InputError&) {
        return false;
    }
}

// Also true of the draft that a killed publisher leaves.
bool is_named_by_hash(std::string_view name)
{
    if (name.ends_with(".new"))
        name.remove_suffix(4);
    return name.size() == 2 * sizeof(Sha256) && name.find_first_not_of("0123456789abcdef") == name.npos;
}

bool is_named_as_view(std::string_view name)
{
    if (name.starts_with("set-"))
        name.remove_prefix(4);
    return name.size() >= 4 && name.find_first_not_of("0123456789abcdef-") == name.npos;
}

} // namespace

OutputDirectory::OutputDirectory(std::string path) : path_(std::move(path))
{
    make_directory(path_);
    const std::string lock_path = path_ + "/.lock";
    lock_.reset(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    fail_unless(bool(lock_), "create", lock_path);
    struct flock whole_file = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    const bool is_locked = fcntl(lock_.get(), F_OFD_SETLK, &whole_file) == 0;
    if (!is_locked && (errno == EAGAIN || errno == EACCES))
        throw InputError(fmt::format("another publisher writes to {} (give each its own directory)", printable(path_)),
                         EBUSY);
    fail_unless(is_locked, "lock", lock_path);
}

std::size_t OutputDirectory::write(const Generation& generation, const SigningKey& key)
try {
    std::set<std::string> kept = files_in_use();
    std::size_t size = 0;
    Manifest manifest = encode_files(generation, [&](const std::string& name, const std::string& bytes) {
        write_file(name, bytes);
        kept.insert(name);
        size += bytes.size();
    });
    manifest.pass.confirmed_at = std::max(manifest.pass.confirmed_at, manifest.pass.generation);
    write_manifest(manifest, key);
    manifest_ = std::move(manifest);
    remove_all_but(kept);
    return size;
} catch (const BadFormat& error) {
    throw InputError(fmt::format("the generation {}", error.what()));
}

void OutputDirectory::confirm(WallTime confirmed_at, const SigningKey& key)
{
    if (!manifest_)
        return;
    manifest_->pass.confirmed_at = std::max(confirmed_at, manifest_->pass.generation);
    write_manifest(*manifest_, key);
}

// What cannot be read is of no use to a host either.
std::set<std::string> OutputDirectory::files_in_use() const
{
    const auto read = [this](const std::string& name) {
        return read_whole_file(path_ + '/' + name, max_file_size, FileCheck::no_wait);
    };
    std::set<std::string> names;
    try {
        for (const ViewFiles& view : decode_unverified_manifest(read(manifest_name)).views) {
            names.insert({view.path_of(view.ports), view.path_of(view.nodes), view.path_of(view.classes)});
            for (const FileRef& tables : decode_classes(read(view.path_of(view.classes))))
                names.insert(view.path_of(tables));
        }
    } catch (const std::runtime_error&) {
    }
    return names;
}

// It is not synced. After a crash hosts refuse a damaged file by its hash, and the next pass replaces it.
void OutputDirectory::write_file(const std::string& name, const std::string& bytes) const
{
    const std::string path = path_ + '/' + name;
    if (has_contents(path, bytes))
        return;
    make_directory(std::filesystem::path(path).parent_path());
    AtomicFile file;
    fail_unless(file.create({.directory = AT_FDCWD, .mode = readable_by_all}, path.c_str()) &&
                    file.write(bytes.data(), bytes.size()) && file.commit(),
                "write", path);
}

void OutputDirectory::write_manifest(const Manifest& manifest, const SigningKey& key) const
{
    const std::string path = path_ + '/' + manifest_name;
    const std::string bytes = encode_manifest(manifest, key);
    // A server's ETag is the size and the time in whole seconds, so no two manifests may have the same second.
    struct stat old = {};
    stat(path.c_str(), &old);
    const timespec times[] = {{0, UTIME_OMIT}, {std::max<time_t>(wall_now() / 1000, old.st_mtime + 1), 0}};
    AtomicFile file;
    fail_unless(file.create({.directory = AT_FDCWD, .mode = readable_by_all}, path.c_str()) &&
                    file.write(bytes.data(), bytes.size()) && fsync(file.fd()) == 0 &&
                    futimens(file.fd(), times) == 0 && file.commit(),
                "write", path);
}

// The directory of a view that has gone stays, with any restriction that it was given.
void OutputDirectory::remove_all_but(const std::set<std::string>& kept) const
{
    std::error_code ignored;
    for (const auto& view : std::filesystem::directory_iterator(path_, ignored)) {
        const std::string view_name = view.path().filename();
        if (!is_named_as_view(view_name) || view.is_symlink(ignored))
            continue;
        for (const auto& file : std::filesystem::directory_iterator(view.path(), ignored))
            if (const std::string name = file.path().filename();
                is_named_by_hash(name) && !kept.contains(fmt::format("{}/{}", view_name, name)))
                fail_unless(unlink(file.path().c_str()) == 0 || errno == ENOENT, "remove", file.path());
    }
}

} // namespace sacache::publish
