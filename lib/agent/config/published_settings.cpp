#include "agent/config/config.hpp"
#include "agent/config/section.hpp"

namespace sacache {
namespace {

bool is_directory_url(const std::string& url)
{
    constexpr std::array<std::string_view, 3> starts{"http://", "https://", "file:///"};
    const std::string lower = lower_case(url);
    const auto fits = [&](std::string_view start) {
        return lower.starts_with(start) && lower.size() > start.size() && lower[start.size()] != '/';
    };
    return std::ranges::any_of(starts, fits) && url.find_first_of(" ?#") == std::string::npos && printable(url) == url;
}

} // namespace

void read_published_settings(Section& file, Config& config)
{
    file.table("published", [&](Section& section) {
        PublishedSettings& settings = config.published.emplace();
        section.texts("urls", settings.urls);
        section.absolute_path("public_key_file", settings.public_key_file);
        section.absolute_path("ca_file", settings.ca_file);
        section.duration("poll_interval", settings.poll_interval, 50, 20'000);

        // A key that is missing because it is misspelt is better reported as misspelt.
        section.refuse_unknown_keys();
        if (settings.urls.empty() || settings.urls.size() > PublishedSettings::max_urls)
            section.fail("urls", fmt::format(R"(expected 1 to {} URLs, such as ["http://admin1/sacache"])",
                                             PublishedSettings::max_urls));
        for (std::string& url : settings.urls) {
            if (!is_directory_url(url))
                section.fail("urls", fmt::format("{} is not the URL of a directory: start it with http://, https:// or "
                                                 "file:///, and write a space, ? or # as %20, %3F or %23",
                                                 quotation(url)));
            url.erase(url.find_last_not_of('/') + 1);
        }
        if (settings.public_key_file.empty())
            section.fail("public_key_file", "expected the path of the .pub file from `sacache publish --new-key`");
        if (config.replicas == 0)
            section.fail("urls", "published tables are kept as replicas, so `replicas` must not be 0");
    });
}

} // namespace sacache
