#include "path_text.hpp"

#include "mad/text.hpp"
#include "output.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace sacache {
namespace {

// The fields of path_json() that a query can name, its ends first.
constexpr std::pair<std::uint64_t, const char*> query_components[] = {
    {path_mask::sgid, "sgid"},
    {path_mask::slid, "slid"},
    {path_mask::dgid, "dgid"},
    {path_mask::dlid, "dlid"},
    {path_mask::service_id, "service_id"},
    {path_mask::pkey, "pkey"},
    {path_mask::qos_class, "qos_class"},
    {path_mask::traffic_class, "traffic_class"},
    {path_mask::sl, "sl"},
    {path_mask::mtu, "mtu"},
    {path_mask::rate, "rate_gbps"},
    {path_mask::lifetime, "packet_lifetime"},
    {path_mask::flow_label, "flow_label"},
    {path_mask::hop_limit, "hop_limit"},
    {path_mask::reversible, "reversible"},
    {path_mask::preference, "preference"},
};

const char* method_text(const QueryKey& key)
{
    return key.method() == UMAD_METHOD_GET ? "Get" : "GetTable";
}

} // namespace

nlohmann::json path_json(const RecordWords& record)
{
    const PathView path(record);
    const std::uint32_t flow_and_hops = be32toh(load<ibv_path_record>(record.data()).flowlabel_hoplimit);
    nlohmann::json fields;
    fields["dgid"] = to_string(path.dgid());
    fields["sgid"] = to_string(path.sgid());
    fields["dlid"] = raw(path.dlid());
    fields["slid"] = raw(path.slid());
    fields["service_id"] = to_hex(path.service_id(), 1);
    fields["pkey"] = to_string(path.pkey());
    fields["qos_class"] = path.qos_class();
    fields["traffic_class"] = path.traffic_class();
    fields["sl"] = path.sl();
    fields["mtu"] = mtu_bytes(path.mtu());
    fields["rate_gbps"] = rate_gbps(path.rate());
    fields["packet_lifetime"] = path.lifetime();
    fields["flow_label"] = flow_and_hops >> 8 & 0xf'ffff;
    fields["hop_limit"] = flow_and_hops & 0xff;
    fields["reversible"] = path.reversible();
    fields["preference"] = path.preference();
    return fields;
}

nlohmann::json query_json(const QueryKey& key)
{
    const nlohmann::json fields = path_json(key.fields);
    nlohmann::json query;
    query["method"] = method_text(key);
    query["mask"] = to_hex(key.mask, 1);
    query["travels_on_pkey"] = to_string(key.route().pkey);
    for (const auto& [bit, name] : query_components)
        if (key.mask & bit)
            query[name] = fields[name];
    if (key.mask & path_mask::path_count)
        query["paths"] = key.path().path_count();
    return query;
}

std::string query_text(const QueryKey& key)
{
    constexpr std::uint64_t ends = path_mask::source | path_mask::destination;
    const char* by = !(key.mask & path_mask::destination) ? "to all"
                     : (key.mask & path_mask::dgid)       ? "by GID"
                                                          : "by LID";
    std::string text = fmt::format("{} {}", method_text(key), by);
    const nlohmann::json fields = key.mask & ~ends ? path_json(key.fields) : nlohmann::json();
    for (const auto& [bit, name] : query_components)
        if (key.mask & bit & ~ends)
            text += fmt::format(", {}={}", name, plain_text(fields[name]));
    if (key.mask & path_mask::path_count)
        text += fmt::format(", paths={}", key.path().path_count());
    return text;
}

std::string mtu_text(std::uint8_t code)
{
    return mtu_bytes(code) ? std::to_string(mtu_bytes(code)) : fmt::format("code {}", code);
}

std::string rate_text(std::uint8_t code)
{
    return rate_gbps(code) > 0 ? fmt::format("{}G", rate_gbps(code)) : fmt::format("code {}", code);
}

} // namespace sacache
