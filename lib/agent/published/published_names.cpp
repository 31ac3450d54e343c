#include "agent/published/published_names.hpp"

namespace sacache {

// The refresh finds a generation whose files are still there.
void PublishedNames::fetch(NodeNameMap map, Done done)
{
    tables_.refresh([this, map = std::move(map), done = std::move(done)]() mutable { download(std::move(map), done); });
}

void PublishedNames::download(NodeNameMap map, const Done& done)
{
    const auto fail = [done](const std::string& cause) { done(nullptr, "no published names: " + cause); };
    const std::optional<PublishedTables::Origin>& origin = tables_.origin();
    if (!origin || !port_.config().published)
        return fail(tables_.problem().empty() ? "no generation has been fetched yet" : tables_.problem());

    fetched_ = origin->view.nodes;
    auto job = [origin = *origin, settings = *port_.config().published, files = tables_.files(),
                map = std::move(map)](int cancel_fd) {
        published::RemoteDirectory directory(origin.url, settings, files);
        return std::make_shared<const NodeIndex>(directory.nodes(origin.view, cancel_fd), map);
    };
    try {
        worker_.start(std::move(job), [done, fail, url = origin->url](auto& future) {
            std::shared_ptr<const NodeIndex> index;
            try {
                index = future.get();
            } catch (const std::exception& error) {
                return fail(url + ": " + error.what());
            }
            done(std::move(index), "");
        });
    } catch (const std::system_error& error) {
        fail(error.what());
    }
}

} // namespace sacache
