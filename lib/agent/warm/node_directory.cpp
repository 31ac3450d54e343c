#include "agent/warm/node_directory.hpp"

#include "agent/core/log.hpp"
#include "base/text/text_file.hpp"
#include "mad/text.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr Millis node_table_timeout = 4'000;

} // namespace

NodeDirectory::NodeDirectory(ServedPort& port, SaTrust& trust, PublishedTables& published, bool with_key)
    : port_(port), trust_(trust), with_key_(with_key),
      start_timer_(port.loop(),
                   [this] { index_ ? notify_waiters(std::shared_ptr(index_), std::string(error_)) : fetch(); }),
      published_(port, published), queries_(port, 0), probe_(trust, with_key, [this] { use_map_alone(); })
{
}

void NodeDirectory::get(Millis max_age, Done done, bool may_ask_sa)
{
    if (port_.loop().now() - fetched_at_ > max_age ||
        (published_.is_configured() && (published_.have_changed() || !error_.empty())))
        index_.reset();
    may_ask_sa_ = may_ask_sa || (may_ask_sa_ && !waiting_.empty());
    if (waiting_.empty())
        start_timer_.start_in(0);
    waiting_.push_back(std::move(done));
}

bool NodeDirectory::control(Connection& connection, std::uint64_t id, const nlohmann::json& request)
{
    if (request.at("command") != "names" || !serves(connection.peer()))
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

void NodeDirectory::stopping()
{
    queries_.cancel();
    probe_.cancel();
}

void NodeDirectory::invalidate()
{
    index_.reset();
    is_outdated_ = true;
}

SaRequest NodeDirectory::request_for(const SaPacket& query, Millis timeout) const
{
    return {with_key_ ? port_.with_sa_key(query) : query, port_.state().default_route(), timeout};
}

void NodeDirectory::fetch()
{
    is_outdated_ = false;
    collected_.clear();
    published_.is_configured() ? fetch_published() : ask_sa();
}

void NodeDirectory::fetch_published()
{
    published_.fetch(read_map(), [this](const std::shared_ptr<const NodeIndex>& index, const std::string& error) {
        if (index)
            return take(index, "");
        may_ask_sa_ ? ask_sa() : finish(error);
    });
}

void NodeDirectory::ask_sa()
{
    if (trust_.drops_queries(with_key_))
        return use_map_alone();
    const auto on_table = [this](const SaReply& reply) {
        probe_.cancel();
        if (!reply.succeeded())
            return notify_waiters(nullptr, failure_of(reply));
        if (port_.transport().is_cut(reply.mad))
            return walk();
        collected_ = NodeRecord::in(reply.mad);
        finish();
    };
    queries_.ask(request_for(make_nodes_query(), node_table_timeout), on_table);
    probe_.start();
}

void NodeDirectory::walk()
{
    const auto ask_about = [this](Lid lid, std::size_t /*lids*/) {
        queries_.ask(request_for(make_node_query(lid), SaRequest{}.timeout), [this, lid](const SaReply& reply) {
            if (!reply.is_answered()) {
                queries_.cancel();
                return notify_waiters(nullptr, failure_of(reply));
            }
            if (reply.succeeded())
                queries_.found_port(lid);
            std::ranges::move(NodeRecord::in(reply.mad), std::back_inserter(collected_));
        });
    };
    queries_.walk_lids(ask_about, [this] { finish(); });
}

void NodeDirectory::use_map_alone()
{
    queries_.cancel();
    finish(trust_.explain_drops(with_key_));
}

void NodeDirectory::finish(const std::string& error)
{
    const NodeNameMap map = read_map();
    // The map's GUIDs are then taken for those of ports.
    if (!error.empty())
        for (const auto& [guid, name] : map)
            collected_.push_back({.port = guid, .node = guid});
    take(std::make_shared<const NodeIndex>(std::exchange(collected_, {}), map), error);
}

void NodeDirectory::take(const std::shared_ptr<const NodeIndex>& index, const std::string& error)
{
    error_ = error;
    fetched_at_ = port_.loop().now();
    // The waiters can use an outdated index, since a LID is checked when it is used.
    if (!is_outdated_)
        index_ = index;
    notify_waiters(index, error);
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
                            : parse_node_name_map(read_whole_file(path, max_node_name_map, FileCheck::no_wait), path);
    } catch (const std::runtime_error& error) {
        log_warning("{}; nodes keep their own descriptions", error.what());
        return {};
    }
}

} // namespace sacache
