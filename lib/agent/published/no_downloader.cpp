// Takes the place of downloader.cpp in a build without libcurl, whose config refuses [published].
#include "agent/published/downloader.hpp"

#include <stdexcept>

namespace sacache::published {

class Downloader::Transfer {};

Downloader::Downloader(std::string ca_file) : ca_file_(std::move(ca_file)) {}

Downloader::~Downloader() = default;

std::optional<Downloader::File> Downloader::get(const Request& /*request*/)
{
    throw std::runtime_error("cannot be fetched, since this sacache was built without libcurl");
}

} // namespace sacache::published
