#include "support/fake/opensm_fabric.hpp"

#include "support/fake/channel.hpp"

namespace sacache::test {
namespace {

// rdma-core's public headers lack it.
struct PKeyTableRecord {
    __be16 lid, block;
    uint8_t port, reserved[3];
    __be16 pkeys[32];
};

// Connects when it has something to send, so it outlives any OpenSM. What it sends while there is none is lost.
class OpenSmLink : public SaLink {
public:
    explicit OpenSmLink(const FabricOptions& options) : fabric_(with_channel(options)), key_(options.sa_key) {}
    ~OpenSmLink() override { disconnect(); }
    OpenSmLink(const OpenSmLink&) = delete;
    OpenSmLink& operator=(const OpenSmLink&) = delete;

    Fabric& fabric() { return fabric_; }
    uint64_t key() const override { return key_; }

    // A copy, since a test changes the fabric without the link's lock.
    void copy_lids()
    {
        lids_.resize(fabric_.size());
        for (int host = 0; host < fabric_.size(); ++host)
            lids_[host] = fabric_.lid(host);
    }

    void send(size_t host, const umad_sa_packet& mad) override
    {
        pollfd state{channel_, 0};
        if (poll(&state, 1, 0) > 0)
            disconnect();
        if (channel_ < 0)
            channel_ = try_to_connect(channel_path(fabric_));
        if (channel_ >= 0)
            append(unsent_, channel_message(mad, lids_.at(host)));
        flush();
    }

    std::vector<Gate::Answer> receive() override
    {
        flush();
        const bool is_open = read_available();
        std::vector<Gate::Answer> answers;
        auto rest = std::span(unread_);
        while (rest.size() >= sizeof(ib_user_mad)) {
            const auto length = read_at<uint32_t>(rest, offsetof(ib_user_mad, length));
            if (rest.size() < length)
                break;
            const auto lid = be16toh(read_at<ib_mad_addr_t>(rest, offsetof(ib_user_mad, addr)).lid);
            answers.push_back({static_cast<size_t>(std::ranges::find(lids_, lid) - lids_.begin()),
                               {rest.begin() + sizeof(ib_user_mad), rest.begin() + length}});
            rest = rest.subspan(length);
        }
        unread_.erase(unread_.begin(), unread_.end() - std::ssize(rest));
        if (!is_open)
            disconnect();
        return answers;
    }

    pollfd wanted_event() const override
    {
        return {channel_, static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT)};
    }

private:
    void flush()
    {
        if (unsent_.empty())
            return;
        const ssize_t count = ::send(channel_, unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        unsent_.erase(unsent_.begin(), unsent_.begin() + std::max<ssize_t>(count, 0));
    }

    // Returns whether OpenSM is still there.
    bool read_available()
    {
        std::array<uint8_t, 65536> chunk;
        ssize_t count = 0;
        while (channel_ >= 0 && (count = recv(channel_, chunk.data(), chunk.size(), MSG_DONTWAIT)) > 0)
            unread_.insert(unread_.end(), chunk.begin(), chunk.begin() + count);
        return count < 0 && errno == EAGAIN;
    }

    void disconnect()
    {
        if (channel_ >= 0)
            close(channel_);
        channel_ = -1;
        unsent_.clear();
        unread_.clear();
    }

    Fabric fabric_;
    uint64_t key_;
    std::vector<uint16_t> lids_;
    int channel_ = -1;
    Bytes unsent_, unread_;
};

} // namespace

OpenSmFabric::OpenSmFabric(const FabricOptions& options, int ports)
    : FakeHost(std::make_unique<OpenSmLink>(options), ports)
{
    refresh_ports();
}

Fabric& OpenSmFabric::fabric()
{
    return static_cast<OpenSmLink&>(link()).fabric();
}

void OpenSmFabric::refresh_ports()
{
    {
        const auto lock = lock_link();
        static_cast<OpenSmLink&>(link()).copy_lids();
    }
    const auto sm_pkeys = pkeys_of(fabric().sm_lid());
    for (int port = 0; port < port_count(); ++port) {
        const auto pkeys = pkeys_of(fabric().lid(port));
        change_port(port, [&](PortDescription& description) {
            description.lid = fabric().lid(port);
            description.lmc = fabric().options().lmc;
            description.sm_lid = fabric().sm_lid();
            description.pkeys = pkeys;
            description.sm_pkeys = sm_pkeys;
        });
    }
}

// Up to the last that is in use.
std::vector<uint16_t> OpenSmFabric::pkeys_of(uint16_t lid)
{
    constexpr uint64_t by_lid = 1;
    const auto query = request_with(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PKEY_TABLE_REC, by_lid,
                                    PKeyTableRecord{.lid = htobe16(lid)});
    std::vector<uint16_t> pkeys;
    for (const auto& record : records_in<PKeyTableRecord>(ask_sa(with_sa_key(query, link().key()))))
        for (const __be16 pkey : record.pkeys)
            pkeys.push_back(be16toh(pkey));
    while (!pkeys.empty() && pkeys.back() == 0)
        pkeys.pop_back();
    if (pkeys.empty())
        throw std::runtime_error("OpenSM shows host 0 no P_Key of LID " + std::to_string(lid));
    return pkeys;
}

void OpenSmFabric::restart_sa()
{
    fabric().restart_sm();
    refresh_ports();
}

ibv_path_record OpenSmFabric::path(const Request& query)
{
    const Bytes answer = ask_sa(query);
    if (read_at<umad_hdr>(answer).status != 0 || answer.size() <= sa_header_size)
        throw std::runtime_error("OpenSM has no such path");
    return read_at<ibv_path_record>(answer, sa_header_size);
}

} // namespace sacache::test
