#include "umad/port_discovery.hpp"

#include "base/fd.hpp"
#include "umad/real_umad.hpp"

#include <algorithm>
#include <arpa/inet.h>
#include <cstdio>
#include <cstdlib>
#include <infiniband/verbs.h>
#include <sys/sysmacros.h>

// The function that libibumad calls, and that ibsim redirects. With large files on, `open` would be open64.
extern "C" int open_as_libibumad_does(const char* path, int flags, ...) __asm__("open");

namespace sacache {
namespace {

// The first line of a sysfs file. It is empty if the file cannot be read.
struct Attribute {
    template <class... Arguments>
    explicit Attribute(const char* path_format, Arguments... arguments)
    {
        char path[128];
        std::snprintf(path, sizeof path, path_format, arguments...);
        if (const Fd file(open_as_libibumad_does(path, O_RDONLY | O_CLOEXEC));
            file && pread(file.get(), text, sizeof text - 1, 0) > 0)
            text[std::strcspn(text, "\n")] = 0;
    }

    bool is(unsigned long number) const { return *text && std::strtoul(text, nullptr, 0) == number; }

    char text[48] = {};
};

Attribute attribute_of(const char* device, int number, const char* name)
{
    return Attribute(SYS_INFINIBAND "/%s/ports/%d/%s", device, number, name);
}

Gid read_gid(const char* device, int number)
{
    Gid gid{};
    return inet_pton(AF_INET6, attribute_of(device, number, "gids/0").text, &gid) == 1 ? gid : Gid{};
}

// The SM puts a new P_Key in the first free place, so the places after that one are not read.
bool pkeys_in_use_are(const PortState& known)
{
    bool has_read_free_place = false;
    for (std::size_t i = 0; i < known.pkeys.size(); ++i) {
        const bool is_free = partition_of(known.pkeys[i]) == PKey{};
        if (is_free && std::exchange(has_read_free_place, true))
            continue;
        const Attribute pkey(SYS_INFINIBAND "/%s/ports/%d/pkeys/%zu", known.device, known.number, i);
        if (*pkey.text ? !pkey.is(raw(known.pkeys[i])) : !is_free)
            return false;
    }
    return true;
}

} // namespace

std::optional<LocalPort> LocalPort::of_descriptor(int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0 || !S_ISCHR(file.st_mode))
        return {};
    const Attribute device("/sys/dev/char/%u:%u/ibdev", major(file.st_rdev), minor(file.st_rdev));
    const Attribute number("/sys/dev/char/%u:%u/port", major(file.st_rdev), minor(file.st_rdev));
    LocalPort port{.number = static_cast<int>(std::strtol(number.text, nullptr, 10))};
    copy_text(port.device, device.text);
    return *device.text && *number.text ? std::optional(port) : std::nullopt;
}

Guid LocalPort::guid() const
{
    return read_gid(device, number).guid();
}

bool LocalPort::is_infiniband() const
{
    // An old kernel has no such file, and only InfiniBand.
    const Attribute link_layer = attribute_of(device, number, "link_layer");
    return !*link_layer.text || std::strcmp(link_layer.text, "InfiniBand") == 0;
}

std::optional<PortState> LocalPort::whole_state() const
{
    return is_infiniband() ? read_port_state(device, number) : std::nullopt;
}

LocalPorts::LocalPorts(const char* device)
{
    if (device)
        list_ports(device);
    else
        devices_.reset(opendir(SYS_INFINIBAND));
}

std::optional<LocalPort> LocalPorts::next()
{
    while (port_.number >= last_number_) {
        const dirent* entry = devices_ ? readdir(devices_.get()) : nullptr;
        if (!entry)
            return {};
        if (entry->d_name[0] != '.')
            list_ports(entry->d_name);
    }
    ++port_.number;
    return port_;
}

// An adapter's ports are numbered from 1, and a switch has only port 0.
void LocalPorts::list_ports(const char* device)
{
    copy_text(port_.device, device);
    char path[128];
    std::snprintf(path, sizeof path, SYS_INFINIBAND "/%s/ports", port_.device);
    const std::unique_ptr<DIR, int (*)(DIR*)> ports(opendir(path), closedir);
    last_number_ = -1;
    while (const dirent* entry = ports ? readdir(ports.get()) : nullptr)
        if (entry->d_name[0] != '.')
            last_number_ = std::max(last_number_, static_cast<int>(std::strtol(entry->d_name, nullptr, 10)));
    port_.number = last_number_ > 0 ? 0 : -1;
}

std::optional<PortState> read_port_state(const char* device, int number)
{
    umad_port_t port{};
    if (real().get_port(device, number, &port) != 0)
        return {};
    const auto state = PortState::from(port);
    real().release_port(&port);
    return state;
}

std::optional<PortState> reread_port_state(const PortState& known, PKeys pkeys)
{
    const auto attribute = [&](const char* name) { return attribute_of(known.device, known.number, name); };
    const auto is_as_known = [&] {
        const Attribute state = attribute("state");
        return *state.text && state.is(IBV_PORT_ACTIVE) == (known.active != 0) && attribute("lid").is(raw(known.lid)) &&
               attribute("lid_mask_count").is(known.lmc) && attribute("sm_lid").is(raw(known.sm_lid)) &&
               attribute("sm_sl").is(known.sm_sl) && read_gid(known.device, known.number) == known.gid();
    };
    const bool is_unchanged = pkeys != PKeys::all && is_as_known() && (pkeys == PKeys::none || pkeys_in_use_are(known));
    return is_unchanged ? known : read_port_state(known.device, known.number);
}

} // namespace sacache
