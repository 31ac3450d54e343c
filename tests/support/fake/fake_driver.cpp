#include "support/fake/fake_driver.hpp"

#include "support/fake/sockets.hpp"

#include <sys/epoll.h>
#include <sys/mman.h>

namespace sacache::test {
namespace {

constexpr uint32_t agents_per_file = 32;
constexpr size_t umad_header_size = sizeof(ib_user_mad);
constexpr uint8_t rmpp_data = 1, rmpp_first = 2, rmpp_last = 4;
// Each segment repeats the SA's header, and RMPP counts that as payload.
constexpr size_t repeated_header = sa_header_size - offsetof(umad_rmpp_packet, data);

bool handles(const fake_umad_registration& registration, const umad_hdr& request)
{
    return registration.mgmt_class == request.mgmt_class &&
           registration.methods[request.method / 64] >> request.method % 64 & 1;
}

// Fills in what the sender's kernel does. Only an agent that leaves RMPP to the kernel gets all the segments.
void reassemble(Bytes& mad, const fake_umad_registration& receiver)
{
    auto header = read_at<umad_sa_packet>(mad);
    const bool rmpp = header.rmpp_hdr.rmpp_rtime_flags & UMAD_RMPP_FLAG_ACTIVE;
    if (rmpp) {
        const size_t data = mad.size() - sa_header_size;
        const size_t segments = std::max<size_t>(1, (data + UMAD_LEN_SA_DATA - 1) / UMAD_LEN_SA_DATA);
        header.rmpp_hdr = {.rmpp_version = UMAD_RMPP_VERSION,
                           .rmpp_type = rmpp_data,
                           .rmpp_rtime_flags =
                               static_cast<uint8_t>(UMAD_RMPP_FLAG_ACTIVE | rmpp_first | (segments == 1) * rmpp_last),
                           .seg_num = htobe32(1),
                           .paylen_newwin = htobe32(data + segments * repeated_header)};
        std::memcpy(mad.data(), &header, sa_header_size);
    }
    if (!rmpp || !receiver.rmpp_version || receiver.flags & UMAD_USER_RMPP)
        mad.resize(mad_size);
}

// Two P_Keys match if they name one partition and at least one is a full member's.
bool sm_accepts(const PortDescription& port, size_t pkey_index)
{
    const uint16_t sent = pkey_index < port.pkeys.size() ? port.pkeys[pkey_index] : 0;
    return std::ranges::any_of(port.sm_pkeys, [&](uint16_t own) {
        return sent & 0x7fff && !((sent ^ own) & 0x7fff) && (sent | own) & 0x8000;
    });
}

bool reaches_sa(const PortDescription& port, const ib_mad_addr_t& address)
{
    return port.active && be16toh(address.lid) == port.sm_lid && sm_accepts(port, address.pkey_index) &&
           (!port.requires_grh || std::to_array(address.gid) == well_known_sa_gid());
}

// The SA sends Reports on the default partition.
ib_mad_addr_t report_address(const PortDescription& port)
{
    ib_mad_addr_t address{};
    address.pkey_index =
        std::ranges::find(port.pkeys, 0x7fff, [](uint16_t pkey) { return pkey & 0x7fff; }) - port.pkeys.begin();
    address.grh_present = port.requires_grh;
    std::ranges::copy(well_known_sa_gid(), address.gid);
    return address;
}

Bytes received_umad(uint32_t agent, uint16_t sm_lid, const ib_mad_addr_t& request_address, const Bytes& mad)
{
    Bytes umad(umad_header_size);
    auto* header = reinterpret_cast<ib_user_mad*>(umad.data());
    header->agent_id = agent;
    header->length = umad_header_size + mad.size();
    header->addr.qpn = htobe32(1);
    header->addr.lid = htobe16(sm_lid);
    header->addr.sl = request_address.sl;
    header->addr.pkey_index = request_address.pkey_index;
    if (request_address.grh_present) {
        header->addr.grh_present = 1;
        header->addr.hop_limit = 0xff;
        std::ranges::copy(request_address.gid, header->addr.gid);
    }
    append(umad, mad);
    return umad;
}

ib_user_mad& header_of(Bytes& umad)
{
    return *reinterpret_cast<ib_user_mad*>(umad.data());
}

} // namespace

FakeDriver::FakeDriver(Wire wire)
    : wire_(std::move(wire)), epoll_(or_throw(epoll_create1(EPOLL_CLOEXEC), "epoll_create"))
{
}

FakeDriver::~FakeDriver()
{
    while (!listeners_.empty())
        remove_device(listeners_.begin()->second);
    close(epoll_);
}

void FakeDriver::watch(int operation, int fd, uint32_t events) const
{
    epoll_event event{events, {.fd = fd}};
    epoll_ctl(epoll_, operation, fd, &event);
}

void FakeDriver::add_device(size_t port, const std::string& path)
{
    const int listener = listen_at(path, SOCK_SEQPACKET | SOCK_NONBLOCK);
    listeners_[listener] = port;
    watch(EPOLL_CTL_ADD, listener, EPOLLIN);
}

void FakeDriver::remove_device(size_t port)
{
    std::erase_if(listeners_, [&](auto listener) {
        if (listener.second == port) {
            watch(EPOLL_CTL_DEL, listener.first, 0);
            close(listener.first);
        }
        return listener.second == port;
    });
    for (auto file = files_.begin(); file != files_.end();)
        if (const auto current = file++; current->second.port == port)
            close_file(current->first);
}

std::optional<Clock::time_point> FakeDriver::next_timeout() const
{
    return deadlines_.empty() ? std::nullopt : std::optional(deadlines_.begin()->first);
}

void FakeDriver::serve()
{
    std::array<epoll_event, 64> events;
    const int count = epoll_wait(epoll_, events.data(), events.size(), 0);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
        const int fd = event.data.fd;
        if (!listeners_.contains(fd)) {
            flush(fd);
            serve_file(fd);
        } else if (const int file = accept4(fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); file >= 0) {
            files_[file] = {listeners_[fd]};
            watch(EPOLL_CTL_ADD, file, EPOLLIN);
        }
    }
    expire();
}

void FakeDriver::serve_file(int file)
{
    fake_umad_call call{};
    int reply = -1;
    const ssize_t size = fake_umad_receive(file, &call, sizeof call, &reply);
    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0)
        return close_file(file);

    int32_t result = -EINVAL;
    if (call.operation == FAKE_UMAD_WRITE && call.size <= sizeof call.umad)
        result = send(file, bytes_of(call.umad, call.size));
    else if (call.operation == FAKE_UMAD_REGISTER)
        result = register_agent(file, call.registration);
    else if (call.operation == FAKE_UMAD_UNREGISTER)
        result = unregister_agent(file, call.agent);
    fake_umad_send(reply, &result, sizeof result, -1);
    close(reply);
}

void FakeDriver::close_file(int file)
{
    while (!files_[file].agents.empty())
        unregister_agent(file, files_[file].agents.begin()->first);
    files_.erase(file);
    // A child between fork and exec holds a copy, which would keep it in the epoll set and its client waiting.
    watch(EPOLL_CTL_DEL, file, 0);
    shutdown(file, SHUT_RDWR);
    close(file);
}

int FakeDriver::register_agent(int file, const fake_umad_registration& registration)
{
    File& owner = files_[file];
    if (owner.agents.size() == agents_per_file)
        return -ENOMEM;
    for (const auto& [tid, other] : agents_)
        if (files_[other.file].port == owner.port && other.registration.mgmt_class == registration.mgmt_class &&
            (other.registration.methods[0] & registration.methods[0] ||
             other.registration.methods[1] & registration.methods[1]))
            return -EINVAL;
    uint32_t id = 0;
    while (owner.agents.contains(id))
        ++id;
    owner.agents[id] = ++last_agent_;
    agents_[last_agent_] = {file, id, registration};
    return static_cast<int>(id);
}

int FakeDriver::unregister_agent(int file, uint32_t id)
{
    const auto agent = files_[file].agents.extract(id);
    if (!agent)
        return -EINVAL;
    const uint64_t upper = agent.mapped();
    for (auto send = sends_.lower_bound(upper << 32); send != sends_.end() && send->first >> 32 == upper;) {
        if (const auto deadline = send->second.deadline)
            deadlines_.erase(*deadline);
        send = sends_.erase(send);
    }
    agents_.erase(upper);
    return 0;
}

int FakeDriver::send(int file, const Bytes& umad)
{
    Send outgoing{umad, read_at<umad_sa_packet>(umad, umad_header_size)};
    if (umad.size() < umad_header_size + offsetof(umad_rmpp_packet, data))
        return -EINVAL;
    const ib_user_mad& header = header_of(outgoing.umad);
    File& owner = files_[file];
    if (!owner.agents.contains(header.agent_id))
        return header.agent_id < agents_per_file ? -EIO : -EINVAL;
    if (ports_[owner.port].requires_grh && !header.addr.grh_present)
        return -EINVAL;

    const bool response = outgoing.mad.mad_hdr.method & UMAD_METHOD_RESP_MASK;
    const uint64_t tid =
        uint64_t{owner.agents[header.agent_id]} << 32 | (be64toh(outgoing.mad.mad_hdr.tid) & UINT32_MAX);
    if (!response && sends_.contains(tid))
        return -EINVAL;
    if (!response)
        outgoing.mad.mad_hdr.tid = htobe64(tid);
    if (response || header.timeout_ms == 0) {
        put_on_wire(owner.port, outgoing);
        return 0;
    }
    outgoing.retries_left = header.retries;
    sends_[tid] = std::move(outgoing);
    Agent& agent = agents_[tid >> 32];
    agent.unsent.push_back(tid);
    send_waiting(agent);
    return 0;
}

void FakeDriver::send_waiting(Agent& agent)
{
    const size_t limit = agent.registration.mgmt_class == UMAD_CLASS_SUBN_ADM ? max_in_flight_ : no_limit;
    for (; !agent.unsent.empty() && agent.in_flight < limit; agent.unsent.pop_front(), ++agent.in_flight)
        transmit(agent.unsent.front(), sends_[agent.unsent.front()]);
}

void FakeDriver::transmit(uint64_t tid, Send& send)
{
    send.deadline = deadlines_.emplace(Clock::now() + Duration(header_of(send.umad).timeout_ms), tid);
    put_on_wire(files_[agents_[tid >> 32].file].port, send);
}

void FakeDriver::put_on_wire(size_t port, Send& send)
{
    if (send.mad.mad_hdr.mgmt_class == UMAD_CLASS_SUBN_ADM && reaches_sa(ports_[port], header_of(send.umad).addr))
        wire_(port, send.mad);
}

void FakeDriver::complete(uint64_t tid, Bytes umad)
{
    Agent& agent = agents_[tid >> 32];
    sends_.erase(tid);
    enqueue(agent.file, std::move(umad));
    --agent.in_flight;
    send_waiting(agent);
}

void FakeDriver::expire()
{
    while (!deadlines_.empty() && deadlines_.begin()->first <= Clock::now()) {
        const uint64_t tid = deadlines_.extract(deadlines_.begin()).mapped();
        Send& send = sends_[tid];
        if (send.retries_left-- > 0) {
            transmit(tid, send);
            continue;
        }
        header_of(send.umad).status = ETIMEDOUT;
        send.umad.resize(umad_header_size);
        append(send.umad, bytes_of(send.mad.mad_hdr));
        complete(tid, std::move(send.umad));
    }
}

void FakeDriver::deliver(size_t port, Bytes mad)
{
    const auto header = read_at<umad_hdr>(mad);
    const PortDescription& receiver = ports_[port];
    if (!(header.method & UMAD_METHOD_RESP_MASK)) {
        for (const auto& [tid, agent] : agents_)
            if (files_[agent.file].port == port && handles(agent.registration, header))
                enqueue(agent.file, received_umad(agent.id, receiver.sm_lid, report_address(receiver), mad));
        return;
    }
    const auto found = sends_.find(be64toh(header.tid));
    if (found == sends_.end())
        return;
    auto& [tid, send] = *found;
    if (!send.deadline)
        return;
    const Agent& agent = agents_[tid >> 32];
    deadlines_.erase(*send.deadline);
    reassemble(mad, agent.registration);
    complete(tid, received_umad(agent.id, receiver.sm_lid, header_of(send.umad).addr, mad));
}

void FakeDriver::enqueue(int file, Bytes umad)
{
    files_[file].backlog.push_back(std::move(umad));
    flush(file);
}

void FakeDriver::flush(int file)
{
    auto& backlog = files_[file].backlog;
    if (backlog.empty())
        return;
    for (; !backlog.empty(); backlog.pop_front()) {
        const Bytes& umad = backlog.front();
        int whole = -1;
        if (umad.size() > FAKE_UMAD_INLINE_SIZE) {
            whole = or_throw(memfd_create("table", MFD_CLOEXEC), "memfd_create");
            or_throw(write(whole, umad.data(), umad.size()), "write");
        }
        const bool full =
            fake_umad_send(file, umad.data(), std::min<size_t>(umad.size(), FAKE_UMAD_INLINE_SIZE), whole) < 0 &&
            errno == EAGAIN;
        if (whole >= 0)
            close(whole);
        if (full)
            break;
    }
    watch(EPOLL_CTL_MOD, file, backlog.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

} // namespace sacache::test
