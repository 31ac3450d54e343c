#include "support/fake/fake_fabric.hpp"

#include "support/fake/sockets.hpp"

#include <filesystem>
#include <sys/eventfd.h>

namespace sacache::test {
namespace {

ModelSa sa_for(int hosts)
{
    std::vector<Destination> destinations;
    destinations.reserve(hosts + 1);
    for (int index = 0; index < hosts; ++index)
        destinations.push_back(rig_host(index));
    destinations.push_back({FatTree::sm_port_guid, rig_sm_lid});
    return {std::move(destinations), static_cast<size_t>(hosts)};
}

void write_attributes(const std::string& directory, const std::map<std::string, std::string>& attributes)
{
    for (const auto& [name, value] : attributes) {
        const auto file = std::filesystem::path(directory) / name;
        std::filesystem::create_directories(file.parent_path());
        write_file(file, value + "\n");
    }
}

} // namespace

FakeFabric::FakeFabric(FakeFabricOptions options)
    : Rig(build_path("tests/support/fake/libumad-fake.so")), sa_(sa_for(options.hosts)),
      driver_([this](size_t port, const umad_sa_packet& mad) { carry(port, mad); }),
      wakeup_(or_throw(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"))
{
    std::filesystem::create_directories(directory() + "/dev/infiniband");
    for (int port = 0; port < options.ports; ++port) {
        describe_port(port);
        driver_.add_device(port, device_path(port));
    }
    thread_ = std::thread([this] { serve(); });
}

FakeFabric::~FakeFabric()
{
    stopping_ = true;
    wake();
    thread_.join();
    close(wakeup_);
}

void FakeFabric::describe_port(int port) const
{
    const auto host = rig_host(port);
    const auto device = "fake" + std::to_string(port);
    const auto node_guid = sysfs_form(bytes_of(htobe64(host.guid - 1)));
    write_attributes(directory() + "/sys/class/infiniband/" + device, {{"node_type", "1: CA"},
                                                                       {"node_guid", node_guid},
                                                                       {"sys_image_guid", node_guid},
                                                                       {"ports/1/cap_mask", "0x0"},
                                                                       {"ports/1/gids/0", sysfs_form(host.gid())},
                                                                       {"ports/1/lid", std::to_string(host.lid)},
                                                                       {"ports/1/lid_mask_count", "0"},
                                                                       {"ports/1/link_layer", "InfiniBand"},
                                                                       {"ports/1/phys_state", "5: LinkUp"},
                                                                       {"ports/1/pkeys/0", "0xffff"},
                                                                       {"ports/1/rate", "100 Gb/sec (4X EDR)"},
                                                                       {"ports/1/sm_lid", std::to_string(rig_sm_lid)},
                                                                       {"ports/1/sm_sl", "0"},
                                                                       {"ports/1/state", "4: ACTIVE"}});
    const auto umad = "umad" + std::to_string(port);
    write_attributes(directory() + "/sys/class/infiniband_mad",
                     {{"abi_version", "5"}, {umad + "/ibdev", device}, {umad + "/port", "1"}});
}

void FakeFabric::remove_device()
{
    const std::lock_guard lock(mutex_);
    for (const auto* path : {"/sys/class/infiniband/fake0", "/sys/class/infiniband_mad/umad0"})
        std::filesystem::remove_all(directory() + path);
    std::filesystem::remove(device_path(0));
    driver_.remove_device(0);
}

void FakeFabric::carry(size_t port, const umad_sa_packet& mad)
{
    if (mad.mad_hdr.mgmt_class == UMAD_CLASS_SUBN_ADM && gate().admit(port, mad) &&
        !(mad.mad_hdr.method & UMAD_METHOD_RESP_MASK))
        gate().hold(port, sa_.answer(port, mad));
}

void FakeFabric::serve()
{
    std::array<pollfd, 2> fds{{{driver_.fd(), POLLIN}, {wakeup_, POLLIN}}};
    while (!stopping_) {
        std::unique_lock lock(mutex_);
        if (eventfd_t count = 0; fds[1].revents)
            eventfd_read(wakeup_, &count);
        driver_.serve();
        for (auto& report : sa_.take_reports())
            gate().hold(report.subscriber, std::move(report.packet));
        while (auto answer = gate().pop_due())
            driver_.deliver(answer->port, std::move(answer->packet));
        const auto latest = Clock::now() + 1s;
        const auto deadline = std::min(driver_.next_timeout().value_or(latest), gate().next_due().value_or(latest));
        lock.unlock();
        poll_until(fds, deadline);
    }
}

void FakeFabric::wake() const
{
    eventfd_write(wakeup_, 1);
}

} // namespace sacache::test
