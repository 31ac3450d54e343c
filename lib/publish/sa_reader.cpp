#include "publish/sa_reader.hpp"

#include "base/text/text.hpp"
#include "mad/text.hpp"

namespace sacache::publish {
namespace {

// More are fetched a block at a time, so that no one response holds up the SA or fills its memory.
constexpr std::size_t max_lft_records_at_once = 50'000;

} // namespace

bool SaReader::has_qos()
{
    const SaPacket request = make_sa_request(UMAD_METHOD_GET, UMAD_ATTR_CLASS_PORT_INFO, 0, {});
    std::vector<std::uint8_t> response = send_with_key(request);
    if (response.empty()) {
        // OpenSM drops a request with another key than its own.
        if (ask_(request).empty())
            throw Disturbed("the SA does not answer");
        if ((response = send_with_key(request)).empty())
            throw Refusal("the SA answers only requests without the key in sa_key_file (is that OpenSM's sa_key?)");
    }
    return sa_may_have_qos(MadView(response));
}

SmInfoRecord SaReader::sm_info()
{
    const auto records = table<SmInfoRecord>(SmInfoRecord::query(port_.sm_lid), "SMInfo");
    if (records.empty())
        throw Disturbed("the SA has no SMInfo of its own SM");
    return records[0];
}

Subnet SaReader::subnet()
{
    const std::vector<std::uint8_t> nodes = checked_response(make_nodes_query(), "nodes");
    SubnetBuilder builder(NodeRecord::in(MadView(nodes)), NodeInfo::in(MadView(nodes)));
    builder.add(table<PortInfoRecord>(PortInfoRecord::query(), "ports"));
    builder.add(table<PKeyTableRecord>(PKeyTableRecord::query(), "P_Key tables"));
    builder.add(table<LinkRecord>(LinkRecord::query(), "links"));
    if (const auto blocks = builder.lft_blocks();
        !blocks.empty() && (blocks.back() + 1) * builder.switch_count() > max_lft_records_at_once) {
        for (const std::uint16_t block : blocks)
            builder.add(table<LftRecord>(LftRecord::query(block), "forwarding tables"));
    } else {
        builder.add(table<LftRecord>(LftRecord::query({}), "forwarding tables"));
    }
    return std::move(builder).take();
}

std::vector<RecordWords> SaReader::paths(PathQuery query)
{
    const SaPacket request = query.path_count(1).request(UMAD_SA_METHOD_GET_TABLE);
    const std::vector<std::uint8_t> bytes = checked_response(request, "a table of paths");
    const MadView response(bytes);
    std::vector<RecordWords> records(response.record_count());
    if (records.empty())
        return records;
    const auto framing = Framing::of(MadView(request), response, {});
    if (!framing || response.record_size() != sizeof(RecordWords))
        throw Refusal("hosts could not rebuild the SA's tables of paths byte for byte");
    framing_ = *framing;
    std::memcpy(records.data(), response.data().data(), records.size() * sizeof(RecordWords));
    return records;
}

std::vector<std::uint8_t> SaReader::send_with_key(SaPacket request)
{
    store(request.sm_key, htobe64(sa_key_));
    ++queries_;
    return ask_(request);
}

std::vector<std::uint8_t> SaReader::checked_response(const SaPacket& request, const char* what)
{
    std::vector<std::uint8_t> bytes = send_with_key(request);
    if (bytes.empty())
        throw Disturbed(
            fmt::format("the SA did not answer a query for {} (it is busy, or has a trust model and another "
                        "key than sa_key_file)",
                        what));

    const MadView response(bytes);
    if (response.status() == sa_status(UMAD_SA_STATUS_NO_RESOURCES))
        throw Disturbed(fmt::format("the SA has no resources for a query for {}", what));
    if (response.status() != 0 && response.status() != sa_status(UMAD_SA_STATUS_NO_RECORDS))
        throw Refusal(fmt::format("the SA refuses a query for {}, with status {} (is the key in sa_key_file its own?)",
                                  what, to_hex(response.status(), 4)));
    records_ += response.record_count();
    return bytes;
}

template <class Record>
std::vector<Record> SaReader::table(const SaPacket& request, const char* what)
{
    return Record::in(MadView(checked_response(request, what)));
}

} // namespace sacache::publish
