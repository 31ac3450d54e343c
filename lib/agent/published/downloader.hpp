#pragma once

#include "base/clock.hpp"

#include <memory>
#include <optional>
#include <string>

namespace sacache::published {

// Fetches files with libcurl, and keeps its connection between them. It blocks, and serves one thread at a time.
class Downloader {
public:
    struct Request {
        std::string url;
        std::size_t max_size = 0;
        Millis timeout = 0;
        // Of the copy that the caller has. Empty for none.
        std::string etag;
        // The download ends as soon as this is readable.
        int cancel_fd = -1;
    };
    struct File {
        std::string bytes;
        std::string etag;
    };

    // `ca_file` is empty for the system's certificates.
    explicit Downloader(std::string ca_file);
    ~Downloader();

    // Empty if the caller's copy is current. Throws std::runtime_error, whose text continues a sentence that starts
    // with the file's name.
    std::optional<File> get(const Request& request);

private:
    class Transfer;

    std::string ca_file_;
    std::unique_ptr<Transfer> transfer_;
};

} // namespace sacache::published
