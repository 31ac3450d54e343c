#include "agent/core/peer.hpp"

#include "base/trust.hpp"

#include <algorithm>
#include <cerrno>
#include <sys/socket.h>

namespace sacache {

std::optional<Peer> Peer::of(int socket)
{
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0)
        return {};
    Peer peer{credentials.pid, credentials.uid};

    size = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size) != 0 && errno == ERANGE) {
        peer.groups.resize(size / sizeof(gid_t));
        if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &size) != 0)
            return {};
    }
    peer.groups.push_back(credentials.gid);
    return peer;
}

bool Peer::is_privileged() const
{
    return is_trusted_user(user);
}

bool Peer::may_read_and_write(const struct stat& file) const
{
    const mode_t needed = user == file.st_uid                                      ? S_IRUSR | S_IWUSR
                          : std::ranges::find(groups, file.st_gid) != groups.end() ? S_IRGRP | S_IWGRP
                                                                                   : S_IROTH | S_IWOTH;
    return (file.st_mode & needed) == needed;
}

} // namespace sacache
