#include "support/fake/fake_host.hpp"

#include "support/fake/sockets.hpp"

#include <filesystem>
#include <sys/eventfd.h>

namespace sacache::test {

FakeHost::FakeHost(std::unique_ptr<SaLink> link, int ports, Environment environment)
    : Rig(build_path("tests/support/fake/libumad-fake.so"), std::move(environment)), link_(std::move(link)),
      ports_(ports), driver_([this](size_t port, const umad_sa_packet& mad) {
          if (gate().admit(port, mad))
              link_->send(port, mad);
      }),
      wakeup_(or_throw(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"))
{
    std::filesystem::create_directories(directory() + "/dev/infiniband");
    for (int port = 0; port < ports; ++port) {
        driver_.description(port).lid = rig_host(port).lid;
        describe_port(port);
        driver_.add_device(port, device_path(port));
    }
    thread_ = std::thread([this] { serve(); });
}

FakeHost::~FakeHost()
{
    stopping_ = true;
    eventfd_write(wakeup_, 1);
    thread_.join();
    close(wakeup_);
}

std::unique_lock<std::mutex> FakeHost::lock_link()
{
    std::unique_lock lock(mutex_);
    eventfd_write(wakeup_, 1);
    return lock;
}

Bytes FakeHost::ask_sa(const Request& request, size_t host)
{
    // No MAD agent of the driver has 0 as its half of a TID.
    const umad_sa_packet mad = request.again().mad;
    const uint64_t tid = mad.mad_hdr.tid;
    // An SM that has just started drops requests.
    for (const auto deadline = Clock::now() + wait_limit; Clock::now() < deadline;) {
        auto lock = lock_link();
        const Bytes& answer = own_answers_[tid];
        if (answer.empty())
            link_->send(host, mad);
        if (own_answer_came_.wait_for(lock, 5s, [&] { return !answer.empty(); }))
            return std::move(own_answers_.extract(tid).mapped());
    }
    throw std::runtime_error("the SA does not answer the rig");
}

uint8_t FakeHost::join_state(const RawGid& mgid, int host)
{
    const Bytes answer = ask_sa(with_sa_key(membership_query(mgid, rig_host(host).gid()), link_->key()), host);
    if (read_at<umad_hdr>(answer).status != 0)
        return 0;
    return read_at<umad_sa_mcmember_record>(answer, sa_header_size).scope_state & 0xf;
}

bool FakeHost::is_subscribed(uint16_t trap, int host)
{
    const auto records = records_in<InformInfoRecord>(ask_sa(subscriptions_query(rig_host(host).gid()), host));
    return std::ranges::any_of(records, [&](const InformInfoRecord& record) {
        return be16toh(record.info.trap) == trap || record.info.trap == 0xffff;
    });
}

void FakeHost::change_port(int port, const std::function<void(PortDescription&)>& change)
{
    const std::lock_guard lock(mutex_);
    PortDescription& description = driver_.description(port);
    const size_t table_size = description.pkeys.size();
    change(description);
    // A P_Key table does not shrink.
    description.pkeys.resize(std::max(table_size, description.pkeys.size()));
    describe_port(port);
}

void FakeHost::limit_in_flight(size_t limit)
{
    const std::lock_guard lock(mutex_);
    driver_.limit_in_flight(limit);
}

void FakeHost::describe_port(int port)
{
    const PortDescription& description = driver_.description(port);
    const auto host = rig_host(port);
    const auto device = "fake" + std::to_string(port);
    const auto node_guid = sysfs_form(bytes_of(htobe64(host.guid - 1)));
    write_attributes("infiniband/" + device,
                     {{"node_type", "1: CA"}, {"node_guid", node_guid}, {"sys_image_guid", node_guid}});

    std::map<std::string, std::string> attributes{{"cap_mask", "0x0"},
                                                  {"gids/0", sysfs_form(host.gid())},
                                                  {"lid", std::to_string(description.lid)},
                                                  {"lid_mask_count", std::to_string(description.lmc)},
                                                  {"link_layer", "InfiniBand"},
                                                  {"phys_state", description.active ? "5: LinkUp" : "2: Polling"},
                                                  {"rate", "100 Gb/sec (4X EDR)"},
                                                  {"sm_lid", std::to_string(description.sm_lid)},
                                                  {"sm_sl", "0"},
                                                  {"state", description.active ? "4: ACTIVE" : "1: DOWN"}};
    for (size_t index = 0; index < description.pkeys.size(); ++index)
        attributes["pkeys/" + std::to_string(index)] = "0x" + to_hex(bytes_of(htobe16(description.pkeys[index])));
    write_attributes("infiniband/" + device + "/ports/1", attributes);

    const auto umad = "umad" + std::to_string(port);
    write_attributes("infiniband_mad", {{"abi_version", "5"}, {umad + "/ibdev", device}, {umad + "/port", "1"}});
}

// Each is renamed into place, since programs may be reading it.
void FakeHost::write_attributes(const std::string& folder, const std::map<std::string, std::string>& attributes) const
{
    const auto draft = directory() + "/attribute";
    for (const auto& [name, value] : attributes) {
        const auto file = std::filesystem::path(directory()) / "sys/class" / folder / name;
        std::filesystem::create_directories(file.parent_path());
        write_file(draft, value + "\n");
        std::filesystem::rename(draft, file);
    }
}

void FakeHost::remove_device()
{
    const std::lock_guard lock(mutex_);
    for (const auto* path : {"/sys/class/infiniband/fake0", "/sys/class/infiniband_mad/umad0"})
        std::filesystem::remove_all(directory() + path);
    std::filesystem::remove(device_path(0));
    driver_.remove_device(0);
}

// Returns whether it delivered anything, which may have let the driver send more.
bool FakeHost::carry_answers()
{
    for (auto& [host, packet] : link_->receive()) {
        const auto header = read_at<umad_hdr>(packet);
        const auto own = own_answers_.find(header.tid);
        if (own != own_answers_.end() && header.method & UMAD_METHOD_RESP_MASK) {
            own->second = std::move(packet);
            own_answer_came_.notify_all();
        } else {
            gate().hold(host, std::move(packet));
        }
    }
    bool delivered = false;
    for (; auto answer = gate().pop_due(); delivered = true)
        driver_.deliver(answer->port, std::move(answer->packet));
    return delivered;
}

void FakeHost::serve()
{
    std::array<pollfd, 3> fds{{{driver_.fd(), POLLIN}, {wakeup_, POLLIN}}};
    while (!stopping_) {
        std::unique_lock lock(mutex_);
        if (eventfd_t count = 0; fds[1].revents)
            eventfd_read(wakeup_, &count);
        driver_.serve();
        while (carry_answers()) {
        }
        fds[2] = link_->wanted_event();
        const auto latest = Clock::now() + 1s;
        const auto deadline = std::min(driver_.next_timeout().value_or(latest), gate().next_due().value_or(latest));
        lock.unlock();
        poll_until(fds, deadline);
    }
}

} // namespace sacache::test
