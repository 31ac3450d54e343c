#include "mad/query_key.hpp"

#include <bit>

namespace sacache {
namespace {

// A run of bits in a record, counted from the first on the wire.
struct Component {
    std::uint16_t offset;
    std::uint16_t width;
};

// By bit of the component mask. A width of zero marks a reserved bit.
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

void select_component(RecordWords& bits, Component component)
{
    const unsigned end = component.offset + component.width;
    for (unsigned at = component.offset; at < end; at = (at / 64 + 1) * 64) {
        const unsigned width = std::min(end - at, 64 - at % 64);
        bits[at / 64] |= htobe64(~std::uint64_t{0} << (64 - width) >> at % 64);
    }
}

} // namespace

std::optional<RecordWords> selected_bits(std::uint16_t attribute, std::uint64_t mask)
{
    std::span<const Component> components;
    if (attribute == UMAD_SA_ATTR_PATH_REC)
        components = path_components;
    else if (attribute == UMAD_SA_ATTR_MCMEMBER_REC)
        components = member_components;
    else
        return {};

    RecordWords bits{};
    for (; mask; mask &= mask - 1) {
        const std::size_t index = std::countr_zero(mask);
        if (index >= components.size() || components[index].width == 0)
            return {};
        select_component(bits, components[index]);
    }
    return bits;
}

void KeyMaker::learn(std::uint16_t attribute, std::uint64_t mask)
{
    attribute_ = attribute;
    mask_ = mask;
    bits_ = selected_bits(attribute, mask);
}

SaPacket QueryKey::request() const
{
    SaPacket packet = make_sa_request(method(), attribute(), mask, bytes_of(fields));
    packet.rmpp_hdr.rmpp_version = rmpp_version();
    return packet;
}

QueryKey key_of(const PathQuery& query, std::uint8_t method, Route route)
{
    QueryKey key;
    KeyMaker().make(query.mask(), QueryKey::pack(route, UMAD_SA_ATTR_PATH_REC, method), &query.record(), key);
    return key;
}

} // namespace sacache
