#include "agent/warm/node_directory.hpp"

#include "agent/core/log.hpp"
#include "base/text/text_file.hpp"
#include "mad/text.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr Millis node_table_timeout = 4'000;

} // namespace

NodeDirectory::NodeDirectory(ServedPort& port)
    : port_(port),
      start_timer_(port.loop(), [this] { index_ ? notify_waiters(std::shared_ptr(index_), "") : fetch(); }),
      queries_(port, 0)
{
}

void NodeDirectory::get(Millis max_age, Done done)
{
    if (port_.loop().now() - fetched_at_ > max_age)
        index_.reset();
    if (waiting_.empty())
        start_timer_.start_in(0);
    waiting_.push_back(std::move(done));
}

bool NodeDirectory::control(Connection& connection, std::uint64_t id, const nlohmann::json& request)
{
    if (request.at("command") != "names")
        return false;
    if (!asking_connections_.insert(connection.id()).second)
        throw std::runtime_error("this connection has asked for the names already");
    get(lifetime, [this, weak = connection.weak_from_this(), id](const auto& index, const std::string& error) {
        const auto waiter = weak.lock();
        if (!waiter)
            return;
        if (!index)
            return waiter->send_json(id, {{"error", error}});
        waiter->send(MessageType::control, id, names_reply(index));
    });
    return true;
}

Bytes NodeDirectory::names_reply(const std::shared_ptr<const NodeIndex>& index)
{
    if (std::exchange(reply_is_for_, index).lock() != index) {
        auto names = nlohmann::json::object();
        for (const NodeRecord& node : index->nodes())
            names[to_string(node.port)] = node.description;
        reply_ =
            nlohmann::json{{"names", std::move(names)}}.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    }
    return {reinterpret_cast<const std::uint8_t*>(reply_.data()), reply_.size()};
}

void NodeDirectory::noticed(const Notice& notice)
{
    if (!notice.gid.is_multicast())
        invalidate();
}

void NodeDirectory::tick()
{
    if (port_.loop().now() - fetched_at_ > lifetime)
        index_.reset();
    if (reply_is_for_.expired())
        std::string().swap(reply_);
}

void NodeDirectory::invalidate()
{
    index_.reset();
    is_outdated_ = true;
}

void NodeDirectory::fetch()
{
    is_outdated_ = false;
    collected_.clear();
    const auto take = [this](const SaReply& reply) {
        if (!reply.succeeded())
            return notify_waiters(nullptr, failure_of(reply));
        if (port_.transport().is_cut(reply.mad))
            return walk();
        collected_ = NodeRecord::in(reply.mad);
        finish();
    };
    queries_.ask(make_nodes_query(), port_.state().default_route(), take, node_table_timeout);
}

void NodeDirectory::walk()
{
    const auto ask_about = [this](Lid lid, std::size_t /*lids*/) {
        queries_.ask(make_node_query(lid), port_.state().default_route(), [this](const SaReply& reply) {
            if (!reply.is_answered()) {
                queries_.cancel();
                return notify_waiters(nullptr, failure_of(reply));
            }
            std::ranges::move(NodeRecord::in(reply.mad), std::back_inserter(collected_));
        });
    };
    queries_.walk_lids(ask_about, [this] { finish(); });
}

void NodeDirectory::finish()
{
    const auto index = std::make_shared<const NodeIndex>(std::exchange(collected_, {}), read_map());
    fetched_at_ = port_.loop().now();
    // The waiters can use an outdated index, since a LID is checked when it is used.
    if (!is_outdated_)
        index_ = index;
    notify_waiters(index, "");
}

void NodeDirectory::notify_waiters(const std::shared_ptr<const NodeIndex>& index, const std::string& error)
{
    asking_connections_.clear();
    for (const Done& done : std::exchange(waiting_, {}))
        done(index, error);
}

NodeNameMap NodeDirectory::read_map() const
{
    const std::string& path = port_.config().node_name_map;
    try {
        return path.empty() ? NodeNameMap()
                            : parse_node_name_map(read_whole_file(path, max_host_file, FileCheck::no_wait), path);
    } catch (const std::runtime_error& error) {
        log("{}; nodes go by their own descriptions", error.what());
        return {};
    }
}

} // namespace sacache
