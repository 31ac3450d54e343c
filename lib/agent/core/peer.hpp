// Who is at the other end of a connection, as the kernel tells it, and what they may do.
#pragma once

#include <optional>
#include <sys/stat.h>
#include <vector>

namespace sacache {

// What a peer may do on a port. `paths` is for those whom only `path_readers` admits.
enum class Rights { none, paths, all };

struct Peer {
    // Zero if the process is outside the agent's pid namespace. It is shown to people, and trusted for nothing.
    pid_t pid = 0;
    uid_t user = 0;
    std::vector<gid_t> groups;

    static std::optional<Peer> of(int socket);

    // Root, or the agent's owner.
    bool is_privileged() const;
    bool may_read_and_write(const struct stat& file) const;
};

} // namespace sacache
