#pragma once

#include "base/clock.hpp"
#include "mad/query_key.hpp"
#include "proto/api_messages.hpp"

#include <boost/intrusive/list.hpp>
#include <optional>
#include <sacache/sacache.h>

namespace sacache {

class Session;

// Keeps the answers that a program uses up to date, and makes an event of each difference. The agent only says when
// something has left the cache; what still hits has not changed, and the rest is asked again.
// The session's lock covers it.
class Watches {
public:
    explicit Watches(Session& session) : session_(session) {}

    // These return zero or a negative errno.
    int add_path(const sacache_query& query, const ibv_path_record* in_use, void* context);
    int add_group(const umad_sa_mcmember_record& in_use, void* context);
    int remove(const void* context);
    // Needs the session's requests ended.
    void clear();
    bool empty() const { return watched_.empty(); }

    // For the session's helper.
    void pump();
    Millis wake_at() const { return empty() ? forever : wake_at_; }
    // The body of MessageType::dropped.
    void dropped(Bytes gids);

private:
    struct Check;
    struct Watched : boost::intrusive::list_base_hook<> {
        bool is_path = true;
        // The query, whose source is filled in anew each time since the subnet prefix may change.
        std::uint64_t mask = 0;
        RecordWords asked{};
        void* context = nullptr;

        // What the program has been told. Zeros stand for "gone".
        std::optional<RecordWords> known;
        bool is_cacheable = false;
        Millis check_at = 0;
        Millis pause_after_failure = 0;
        Check* check = nullptr;
        // Something was dropped while the check was out, so its answer may be old already.
        bool check_again = false;
    };

    int add(const Watched& watched);
    void tell_agent();
    void check(Watched& watched, Millis now);
    void checked(Watched& watched, int outcome, MadView response);
    bool report(Watched& watched, const RecordWords& answer);
    void schedule(Watched& watched, Millis when);
    std::optional<QueryKey> key_of(const Watched& watched);

    Session& session_;
    boost::intrusive::list<Watched> watched_;
    Millis wake_at_ = forever;
    std::size_t checks_ = 0;
    Interest interest_;
    // What the agent has heard, and on which connection.
    Interest told_;
    std::uint32_t told_on_ = 0;
    Millis next_call_ = 0;
};

} // namespace sacache
