#pragma once

#include "agent/activity/request_event.hpp"
#include "agent/core/connection.hpp"

#include <list>

namespace sacache {

// The readers of `sacache trace` on one port. Lines are gathered, and sent by flush(). One that would make a reader's
// backlog too long is counted as lost.
class Tracers {
public:
    Tracers() = default;
    Tracers(const Tracers&) = delete;
    Tracers& operator=(const Tracers&) = delete;
    // Hangs up on the readers.
    ~Tracers();

    // `request` has the filters. Throws if they are invalid, or if there are too many readers.
    void add(Connection& connection, const nlohmann::json& request);
    bool empty() const { return readers_.empty(); }
    TracedUsers traced_users() const;

    // Calls `make_line`, which returns a TracedRequest, only if some reader takes the line.
    template <class MakeLine>
    void offer(const RequestEvent& event, MakeLine make_line)
    {
        std::optional<TracedRequest> line;
        for (Reader& reader : readers_) {
            if (!reader.filter.matches(event))
                continue;
            if (reader.is_backed_up())
                ++reader.lost;
            else
                reader.lines.push_back(line ? *line : line.emplace(make_line()));
        }
    }
    // That many entries of a process's log were overwritten.
    void lose(const Caller& caller, pid_t pid, std::uint64_t count);
    // Also forgets the readers that have gone.
    void flush();

private:
    struct Filter {
        std::optional<uid_t> user;
        std::optional<pid_t> pid;
        // A shell pattern. Empty for every program.
        std::string program;
        // Empty for every attribute.
        std::string attribute;
        // A bit for each Verdict.
        unsigned verdicts = ~0U;

        bool matches(const Caller& caller, pid_t process) const;
        bool matches(const RequestEvent& event) const;
    };
    struct Reader {
        std::weak_ptr<Connection> connection;
        uid_t owner = 0;
        Filter filter;
        std::vector<TracedRequest> lines;
        std::uint64_t lost = 0;

        bool is_backed_up() const;
    };

    std::list<Reader> readers_;
};

// One of a fixed set of names, such as "PathRecord".
const char* attribute_name(std::uint16_t attribute);

} // namespace sacache
