#include "agent/core/access.hpp"

#include "proto/channel.hpp"

namespace sacache {
namespace {

std::optional<struct stat> status_of(const std::string& path)
{
    struct stat device;
    return stat(path.c_str(), &device) == 0 ? std::optional(device) : std::nullopt;
}

// Gives read access to the group and to others if they may read and write the device.
FileAccess access_like(const std::optional<struct stat>& device, int directory)
{
    FileAccess access{directory};
    if (!device)
        return access;
    access.group = device->st_gid;
    if ((device->st_mode & S_IRGRP) && (device->st_mode & S_IWGRP))
        access.mode |= S_IRGRP;
    if ((device->st_mode & S_IROTH) && (device->st_mode & S_IWOTH))
        access.mode |= S_IROTH;
    return access;
}

} // namespace

DeviceAccess::DeviceAccess(const std::string& umad_path, Config::PathReaders path_readers) : umad_(status_of(umad_path))
{
    if (path_readers == Config::PathReaders::rdma_cm)
        rdma_cm_ = status_of(umad_path.substr(0, umad_path.rfind('/') + 1) + "rdma_cm");
}

Rights DeviceAccess::rights_of(const Peer& peer) const
{
    if (peer.is_privileged() || (umad_ && peer.may_read_and_write(*umad_)))
        return Rights::all;
    return rdma_cm_ && peer.may_read_and_write(*rdma_cm_) ? Rights::paths : Rights::none;
}

FileAccess DeviceAccess::for_private_files(int directory) const
{
    return access_like(umad_, directory);
}

FileAccess DeviceAccess::for_tables(int directory) const
{
    FileAccess access = access_like(umad_, directory);
    FileAccess readers = access_like(rdma_cm_, directory);
    const auto admits = [](const FileAccess& files, mode_t bits) { return (files.mode & bits) == bits; };
    if (admits(access, S_IRGRP | S_IROTH) || !(readers.mode & (S_IRGRP | S_IROTH)))
        return access;
    if (readers.group == access.group)
        readers.mode |= access.mode;
    const bool keeps_all =
        readers.group == access.group || admits(readers, S_IRGRP | S_IROTH) || !(access.mode & (S_IRGRP | S_IROTH));
    return keeps_all ? readers : access;
}

bool is_open_to_path_readers(const Message& message)
{
    if (message.type != MessageType::query)
        return message.type == MessageType::warm || message.type == MessageType::watch ||
               message.type == MessageType::counters || message.type == MessageType::read_log;
    // A query that names no destination costs the SA a whole table. Queries sees to it that the source is this port.
    Submission submission;
    const MadView mad(submission.mad);
    return decode(message.body, submission) && mad.attribute() == UMAD_SA_ATTR_PATH_REC &&
           (mad.component_mask() & path_mask::destination);
}

bool is_open_to_path_readers(std::string_view command)
{
    return command == "warm" || command == "report" || command == "trace";
}

} // namespace sacache
