#include "mad/query_key.hpp"

#include <algorithm>

namespace sacache {
namespace {

using Component = RecordType::Component;

constexpr Component path_components[] = {
    {0, 32},   {32, 32}, {64, 128}, {192, 128}, {320, 16}, {336, 16}, {352, 1},  {353, 0},
    {356, 20}, {376, 8}, {384, 8},  {392, 1},   {393, 7},  {400, 16}, {416, 12}, {428, 4},
    {432, 2},  {434, 6}, {440, 2},  {442, 6},   {448, 2},  {450, 6},  {456, 8},
};

// OpenSM compares a group's MTU and rate as soon as the selector's bit is set, so that bit selects the value too.
constexpr Component member_components[] = {
    {0, 128}, {128, 128}, {256, 32}, {288, 16}, {304, 8},  {306, 6}, {312, 8}, {320, 16}, {336, 8},
    {338, 6}, {344, 8},   {346, 6},  {352, 4},  {356, 20}, {376, 8}, {384, 4}, {388, 4},  {392, 8},
};

// From this port, to a unicast destination on its subnet or to all.
bool is_cacheable_path(const QueryKey& key, const PortState& port)
{
    const PathView path = key.path();
    return (key.mask & path_mask::source) && (!(key.mask & path_mask::sgid) || port.owns(path.sgid())) &&
           (!(key.mask & path_mask::slid) || port.owns(path.slid())) &&
           (!(key.mask & path_mask::dgid) || port.on_subnet(path.dgid())) &&
           (!(key.mask & path_mask::dlid) || is_unicast(path.dlid()));
}

// A group by its MGID, but not one of its members.
bool is_cacheable_group(const QueryKey& key, const PortState& /*port*/)
{
    return !(key.mask & UMAD_SA_MCM_COMP_MASK_PORT_GID) && key.gid().is_multicast();
}

constexpr RecordType record_types[] = {
    {UMAD_SA_ATTR_PATH_REC, path_components, Topic::ports, path_mask::dgid, path_mask::dlid, path_mask::pkey,
     path_mask::pkey | path_mask::service_id | path_mask::qos_class | path_mask::traffic_class, is_cacheable_path},
    {UMAD_SA_ATTR_MCMEMBER_REC, member_components, Topic::groups, UMAD_SA_MCM_COMP_MASK_MGID, 0,
     UMAD_SA_MCM_COMP_MASK_PKEY, 0, is_cacheable_group},
};

} // namespace

const RecordType* RecordType::of(std::uint16_t attribute)
{
    const auto* found = std::ranges::find(record_types, attribute, &RecordType::attribute);
    return found == std::end(record_types) ? nullptr : found;
}

std::optional<RecordWords> RecordType::selected_bits(std::uint64_t mask) const
{
    RecordWords bits{};
    for (; mask; mask &= mask - 1) {
        const std::size_t index = std::countr_zero(mask);
        if (index >= components.size() || components[index].width == 0)
            return {};
        const unsigned end = components[index].offset + components[index].width;
        for (unsigned at = components[index].offset; at < end; at = (at / 64 + 1) * 64)
            bits[at / 64] |= htobe64(~std::uint64_t{0} << (64 - std::min(end - at, 64 - at % 64)) >> at % 64);
    }
    return bits;
}

} // namespace sacache
