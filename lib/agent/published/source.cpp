#include "agent/published/source.hpp"

#include "base/delays.hpp"

namespace sacache::published {
namespace {

// Longer than any timeout of a poll. libcurl cannot interrupt a read of a file.
constexpr Millis overdue_after = 15'000;

} // namespace

Source::Source(EventLoop& loop, std::string url, const PublishedSettings& settings, std::shared_ptr<FileCache> cache,
               std::function<void(bool)> on_end)
    : loop_(loop), url_(std::move(url)), poll_interval_(settings.poll_interval), on_end_(std::move(on_end)),
      directory_(std::make_shared<RemoteDirectory>(url_, settings, std::move(cache))), worker_(loop)
{
}

void Source::poll()
{
    is_loading_ = false;
    started_at_ = loop_.now();
    worker_.start([directory = directory_](int cancel_fd) { return directory->manifest(cancel_fd); },
                  [this](std::future<publish::Manifest>& manifest) {
                      polled_at_ = started_at_;
                      fault_.clear();
                      try {
                          take(manifest.get());
                      } catch (const std::exception& error) {
                          fault_ = error.what();
                      }
                      on_end_(!fault_.empty());
                  });
}

// A manifest keeps the times that it got on arrival. Else one from the future would pass for new when its time came.
void Source::take(publish::Manifest manifest)
{
    if (offer_ && offer_->pass().generation == manifest.pass.generation &&
        offer_->pass().confirmed_at == manifest.pass.confirmed_at)
        return;
    offer_.emplace(std::move(manifest), precise_now(), publish::wall_now());
    if (!offer_->is_from_future)
        highest_generation_ = std::max(highest_generation_, offer_->pass().generation);
}

void Source::load(LoadRequest request, std::function<void(LoadResult)> loaded)
{
    is_loading_ = true;
    started_at_ = loop_.now();
    const publish::WallTime generation = request.manifest.pass.generation;
    worker_.start([directory = directory_, request = std::move(request)](
                      int cancel_fd) { return load_generation(*directory, request, cancel_fd); },
                  [this, generation, loaded = std::move(loaded)](std::future<LoadResult>& future) {
                      LoadResult result;
                      try {
                          result = future.get();
                      } catch (const std::exception& error) {
                          reject(generation, error);
                          return on_end_(true);
                      }
                      rejection_ = {};
                      failed_loads_ = 0;
                      loaded(std::move(result));
                  });
}

void Source::reject(publish::WallTime generation, const std::exception& error)
{
    rejection_ = {generation, error.what(), dynamic_cast<const publish::NotForHost*>(&error) != nullptr};
    if (!rejection_.is_not_for_host)
        rejection_.retry_at = loop_.now() + doubled(poll_interval_ / 2, failed_loads_++, 4 * poll_interval_);
}

std::string Source::fault() const
{
    return is_busy() && loop_.now() - started_at_ >= overdue_after ? "a download is slow, or hangs" : fault_;
}

const Source::Rejection* Source::rejection() const
{
    return offer_ && !rejection_.cause.empty() && rejection_.generation == offer_->pass().generation ? &rejection_
                                                                                                     : nullptr;
}

} // namespace sacache::published
