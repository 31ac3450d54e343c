// A host whose agent runs as root, and the other users on it.
#pragma once

#include "proto/channel.hpp"
#include "proto/warm_messages.hpp"
#include "support/fake/opensm_fabric.hpp"

namespace sacache::test {

struct User {
    uid_t id;
    gid_t group;
};

// No account has these ids. The umad device belongs to the group of the first two.
inline constexpr User member{61'001, 61'000};
inline constexpr User other_member{61'002, 61'000};
inline constexpr User outsider{61'003, 61'003};
inline constexpr User root_user{0, 0};

Arguments run_by(User user, const Arguments& arguments);

// The calling thread is that user for as long as this lives.
class As {
public:
    explicit As(User user);
    As(const As&) = delete;
    As& operator=(const As&) = delete;
    ~As();
};

class SharedHost : public OpenSmFabric {
public:
    // If false, the case has been reported as skipped.
    static bool is_possible();

    explicit SharedHost(const std::string& settings = "");

    Client client_of(User user, const Arguments& wrapper = {}) const;
    Outcome sacache_as(User user, const Arguments& arguments) const;

    static Request path_to(int host) { return path_by_gid(rig_host(0).gid(), rig_host(host).gid()); }
    // Of two new processes of that user, the second gets the path with no query to the SA.
    bool serves(User user, int destination);
    bool is_joined(unsigned group);
    // All that the agent has put into the run directory, at any depth, whose name starts so.
    std::vector<std::string> files(const std::string& prefix = "") const;
    Process& agent() { return *agent_process_; }

private:
    Process* agent_process_;
};

// A connection to the agent on which a test says what it likes.
class RawLink {
public:
    struct Reply {
        // Zero if the agent has hung up.
        MessageType type{};
        std::string body;
    };

    RawLink(const Rig& rig, User user);

    // False if the agent has hung up, or has taken nothing for that long.
    bool send(MessageType type, sacache::Bytes body, Duration limit = wait_limit);
    bool send_packet(sacache::Bytes packet);
    RawLink& say_hello();
    // Passes over progress reports.
    Reply receive();
    Reply ask(MessageType type, sacache::Bytes body = {});
    std::string command(const std::string& json);

private:
    bool wait_for(short events, Duration limit) const;

    Fd socket_;
    std::unique_ptr<MessageReader> reader_ = std::make_unique<MessageReader>(64 << 20);
};

// As the switch would submit it.
Submission submission_of(const Request& request);
Bytes warm_message(const WarmRequest& request, const std::string& destinations = "");

} // namespace sacache::test
