#include "agent/published/downloader.hpp"

#include "base/text/text.hpp"

#include <cstring>
#include <curl/curl.h>
#include <dlfcn.h>

namespace sacache::published {
namespace {

constexpr long connect_timeout_ms = 5'000;
constexpr long stall_timeout_s = 10;
constexpr long min_bytes_a_second = 1'024;
constexpr std::size_t max_etag_size = 256;

} // namespace

// It is loaded on first use. Linked, it and its thirty libraries would slow the start of every sacache command.
class Libcurl {
    static void* open()
    {
        void* library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
        if (!library)
            throw std::runtime_error(fmt::format("cannot be fetched without libcurl (install it): {}", dlerror()));
        return library;
    }
    void* find(const char* name) const
    {
        void* function = dlsym(library_, name);
        if (!function)
            throw std::runtime_error(fmt::format("cannot be fetched, since libcurl has no {}", name));
        return function;
    }

    void* library_ = open();

public:
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define SACACHE_CURL_FUNCTION(name)                                                                                    \
    decltype(&::curl_##name) name = reinterpret_cast<decltype(&::curl_##name)>(find("curl_" #name))
    // NOLINTEND(bugprone-macro-parentheses)
    SACACHE_CURL_FUNCTION(global_init);
    SACACHE_CURL_FUNCTION(easy_init);
    SACACHE_CURL_FUNCTION(easy_cleanup);
    SACACHE_CURL_FUNCTION(easy_setopt);
    SACACHE_CURL_FUNCTION(easy_getinfo);
    SACACHE_CURL_FUNCTION(easy_strerror);
    SACACHE_CURL_FUNCTION(multi_init);
    SACACHE_CURL_FUNCTION(multi_cleanup);
    SACACHE_CURL_FUNCTION(multi_add_handle);
    SACACHE_CURL_FUNCTION(multi_remove_handle);
    SACACHE_CURL_FUNCTION(multi_perform);
    SACACHE_CURL_FUNCTION(multi_wait);
    SACACHE_CURL_FUNCTION(multi_info_read);
#undef SACACHE_CURL_FUNCTION

    Libcurl()
    {
        if (global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
            throw std::runtime_error("cannot be fetched, since libcurl does not start");
    }
};

// After a failure, the next call tries again.
static const Libcurl& libcurl()
{
    static const Libcurl loaded;
    return loaded;
}

// The multi interface, because it can wait for the cancelling descriptor beside its own.
class Downloader::Transfer {
public:
    explicit Transfer(const std::string& ca_file)
        : multi_(curl_.multi_init(), curl_.multi_cleanup), easy_(curl_.easy_init(), curl_.easy_cleanup)
    {
        if (!multi_ || !easy_)
            throw std::bad_alloc();
        set(CURLOPT_NOSIGNAL, 1L);
        set(CURLOPT_FAILONERROR, 1L);
        set(CURLOPT_CONNECTTIMEOUT_MS, connect_timeout_ms);
        set(CURLOPT_LOW_SPEED_LIMIT, min_bytes_a_second);
        set(CURLOPT_LOW_SPEED_TIME, stall_timeout_s);
        set(CURLOPT_USERAGENT, "sacache/" SACACHE_VERSION);
        // A self-started agent has some job's environment, whose http_proxy is not meant for it.
        set(CURLOPT_PROXY, "");
        set(CURLOPT_WRITEFUNCTION, &on_body);
        set(CURLOPT_WRITEDATA, this);
        set(CURLOPT_HEADERFUNCTION, &on_header);
        set(CURLOPT_HEADERDATA, this);
        if (!ca_file.empty())
            set(CURLOPT_CAINFO, ca_file.c_str());
    }

    std::optional<File> run(const Request& request)
    {
        file_ = {};
        max_size_ = request.max_size;
        std::string condition = "If-None-Match: " + request.etag;
        curl_slist headers{condition.data(), nullptr};
        set(CURLOPT_URL, request.url.c_str());
        set(CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout));
        set(CURLOPT_HTTPHEADER, request.etag.empty() ? nullptr : &headers);
        const CURLcode code = perform(request.cancel_fd);

        const long status = info(CURLINFO_RESPONSE_CODE);
        if (status == 304 && !request.etag.empty())
            return {};
        if (status != 0 && status != 200)
            throw std::runtime_error(fmt::format("cannot be fetched: the server answers with status {}", status));
        if (code == CURLE_WRITE_ERROR)
            throw std::runtime_error(fmt::format("is too large: it has more than {} bytes", max_size_));
        if (code == CURLE_PARTIAL_FILE)
            throw std::runtime_error("is cut short: the server closed the connection");
        if (code == CURLE_COULDNT_CONNECT && info(CURLINFO_OS_ERRNO) != 0)
            throw std::system_error(static_cast<int>(info(CURLINFO_OS_ERRNO)), std::generic_category(),
                                    "cannot be fetched: cannot connect");
        if (code != CURLE_OK)
            throw std::runtime_error(fmt::format("cannot be fetched: {}", curl_.easy_strerror(code)));
        return std::move(file_);
    }

private:
    template <class Value>
    void set(CURLoption option, Value value)
    {
        if (const CURLcode code = curl_.easy_setopt(easy_.get(), option, value); code != CURLE_OK)
            throw std::runtime_error(fmt::format("cannot be fetched: {}", curl_.easy_strerror(code)));
    }

    long info(CURLINFO what) const
    {
        long value = 0;
        curl_.easy_getinfo(easy_.get(), what, &value);
        return value;
    }

    CURLcode perform(int cancel_fd)
    {
        curl_waitfd cancel{cancel_fd, CURL_WAIT_POLLIN, 0};
        int count = 0;
        CURLMcode state = curl_.multi_add_handle(multi_.get(), easy_.get());
        while (state == CURLM_OK && cancel.revents == 0 &&
               (state = curl_.multi_perform(multi_.get(), &count)) == CURLM_OK && count > 0)
            state = curl_.multi_wait(multi_.get(), &cancel, 1, 1'000, nullptr);
        const CURLMsg* end = curl_.multi_info_read(multi_.get(), &count);
        const CURLcode code = end ? end->data.result : CURLE_ABORTED_BY_CALLBACK;
        curl_.multi_remove_handle(multi_.get(), easy_.get());
        return code;
    }

    static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* transfer) noexcept
    {
        auto& self = *static_cast<Transfer*>(transfer);
        if (size > self.max_size_ - self.file_.bytes.size())
            return 0;
        self.file_.bytes.append(data, size);
        return size;
    }

    static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* transfer) noexcept
    {
        constexpr std::string_view name = "etag:";
        if (const std::string_view line(data, size);
            size <= max_etag_size && lower_case(line.substr(0, name.size())) == name)
            static_cast<Transfer*>(transfer)->file_.etag = printable(trimmed(line.substr(name.size())));
        return size;
    }

    const Libcurl& curl_ = libcurl();
    std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_;
    std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_;
    File file_;
    std::size_t max_size_ = 0;
};

Downloader::Downloader(std::string ca_file) : ca_file_(std::move(ca_file)) {}

Downloader::~Downloader() = default;

std::optional<Downloader::File> Downloader::get(const Request& request)
{
    if (!transfer_)
        transfer_ = std::make_unique<Transfer>(ca_file_);
    return transfer_->run(request);
}

} // namespace sacache::published
