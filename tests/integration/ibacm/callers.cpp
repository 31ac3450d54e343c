#include "integration/ibacm/callers.hpp"

#include <arpa/inet.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <system_error>

namespace sacache::test {
namespace {

void insist(bool condition, const char* what)
{
    if (!condition)
        throw std::system_error(errno, std::generic_category(), what);
}

Fd connect_to_ibacm()
{
    const sockaddr_un address{AF_UNIX, "/run/ibacm.sock"};
    Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? std::move(fd) : Fd();
}

bool becomes_readable(const Fd& fd, Duration limit)
{
    pollfd waiting{fd.get(), POLLIN, 0};
    return poll(&waiting, 1, static_cast<int>(limit.count())) == 1;
}

AcmRequest path_request(uint32_t flags)
{
    acm_ep_addr_data entry{.flags = flags, .type = ACM_EP_INFO_PATH};
    entry.info.path.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1;
    return {entry};
}

acm_ep_addr_data address_entry(const std::string& text, uint32_t flags)
{
    acm_ep_addr_data entry{.flags = flags, .type = ACM_EP_INFO_NAME};
    if (inet_pton(AF_INET, text.c_str(), entry.info.addr) == 1)
        entry.type = ACM_EP_INFO_ADDRESS_IP;
    else if (inet_pton(AF_INET6, text.c_str(), entry.info.addr) == 1)
        entry.type = ACM_EP_INFO_ADDRESS_IP6;
    else
        text.copy(reinterpret_cast<char*>(entry.info.name), sizeof entry.info.name);
    return entry;
}

AcmReply reply_to(uint64_t tid, const std::optional<AcmReply>& reply)
{
    if (!reply || reply->tid != tid)
        throw std::runtime_error(reply ? "ibacm sent a response to another request" : "ibacm did not respond");
    return *reply;
}

} // namespace

AcmRequest by_gid(const RawGid& destination, uint32_t flags)
{
    auto request = path_request(flags);
    std::ranges::copy(destination, request[0].info.path.dgid.raw);
    return request;
}

AcmRequest by_lid(uint16_t destination, uint32_t flags)
{
    auto request = path_request(flags);
    request[0].info.path.dlid = htobe16(destination);
    return request;
}

AcmRequest by_address(const std::string& source, const std::string& destination, uint32_t flags)
{
    return {address_entry(source, ACM_EP_FLAG_SOURCE), address_entry(destination, ACM_EP_FLAG_DEST | flags)};
}

std::string path_text(const ibv_path_record& path)
{
    return to_hex({reinterpret_cast<const uint8_t*>(&path), sizeof path});
}

AcmClient::AcmClient() : socket_(connect_to_ibacm())
{
    insist(bool(socket_), "cannot connect to ibacm");
}

bool AcmClient::can_connect()
{
    return bool(connect_to_ibacm());
}

void AcmClient::transmit(acm_msg& message, const AcmRequest& entries)
{
    message.hdr.version = ACM_VERSION;
    message.hdr.tid = ++last_tid_;
    const size_t size = ACM_MSG_HDR_LENGTH + entries.size() * ACM_MSG_EP_LENGTH;
    message.hdr.length = message.hdr.opcode == ACM_OP_RESOLVE ? size : htobe16(size);
    std::copy_n(reinterpret_cast<const uint8_t*>(entries.data()), size - ACM_MSG_HDR_LENGTH, message.data);
    insist(::send(socket_.get(), &message, size, MSG_NOSIGNAL) == ssize_t(size), "cannot send to ibacm");
}

bool AcmClient::take(void* buffer, size_t size, Duration limit)
{
    if (size == 0 || !becomes_readable(socket_, limit))
        return size == 0;
    insist(recv(socket_.get(), buffer, size, MSG_WAITALL) == ssize_t(size), "ibacm has hung up");
    return true;
}

uint64_t AcmClient::send(const AcmRequest& request)
{
    acm_msg message{.hdr = {.opcode = ACM_OP_RESOLVE}};
    transmit(message, request);
    int unread = 0;
    insist(eventually([&] { return ioctl(socket_.get(), SIOCOUTQ, &unread) == 0 && unread == 0; }),
           "ibacm does not read");
    return last_tid_;
}

std::optional<AcmReply> AcmClient::receive(Duration limit)
{
    acm_hdr header{};
    std::array<acm_ep_addr_data, 2> entries{};
    if (!take(&header, sizeof header, limit))
        return {};
    const size_t size = header.length - sizeof header;
    if (size > sizeof entries || !take(entries.data(), size, limit) ||
        (header.status == 0 && entries[0].type != ACM_EP_INFO_PATH))
        throw std::runtime_error("ibacm's response is malformed");
    return AcmReply{header.status, header.tid, entries[0].info.path};
}

AcmReply AcmClient::ask(const AcmRequest& request)
{
    acm_msg message{.hdr = {.opcode = ACM_OP_RESOLVE}};
    transmit(message, request);
    return reply_to(last_tid_, receive());
}

std::vector<uint64_t> AcmClient::counters(const std::string& address)
{
    acm_msg message{.hdr = {.opcode = ACM_OP_PERF_QUERY}};
    transmit(message, address.empty() ? AcmRequest{} : AcmRequest{address_entry(address, ACM_EP_FLAG_SOURCE)});
    std::vector<uint64_t> values(ACM_MAX_COUNTER);
    if (!take(&message.hdr, sizeof message.hdr, wait_limit) || message.hdr.tid != last_tid_ ||
        message.hdr.status != 0 || !take(values.data(), values.size() * sizeof values[0], wait_limit))
        throw std::runtime_error("ibacm's next response is not its counters");
    for (uint64_t& value : values)
        value = be64toh(value);
    return values;
}

} // namespace sacache::test
