#include "mad/equivalence.hpp"

#include <algorithm>

namespace sacache {

std::size_t ValueClasses::index_of(std::uint64_t value) const
{
    const std::uint64_t* second = starts.data() + 1;
    return std::upper_bound(second, starts.data() + count, value) - second;
}

ValueRange ValueClasses::range_of(std::uint64_t value) const
{
    if (count == 0)
        return {value, value};
    const std::size_t index = index_of(value);
    return {starts[index], index + 1 < count ? starts[index + 1] - 1 : UINT64_MAX};
}

std::optional<std::uint64_t> ValueClasses::representative_of(std::uint64_t value) const
{
    if (count == 0)
        return value;
    const std::uint8_t first = classes[index_of(value)];
    return first == like_absent ? std::nullopt : std::optional(starts[first]);
}

QueryKey Equivalence::shared_key(const QueryKey& asked) const
{
    if (is_exact() || !asked.is_path())
        return asked;
    QosFields fields = QosFields::of(asked);
    const auto replace = [&](auto& value, std::optional<std::uint64_t> representative, std::uint64_t component) {
        value = representative.value_or(0);
        fields.mask &= representative ? ~0 : ~component;
    };
    if (names_service_id(asked))
        replace(fields.service_id, service_ids.representative_of(fields.service_id), path_mask::service_id);
    if (asked.mask & path_mask::qos_class)
        replace(fields.qos_class, qos_classes.representative_of(fields.qos_class), path_mask::qos_class);
    // OpenSM reads the traffic class only for multicast destinations, which are not cached.
    replace(fields.traffic_class, std::nullopt, path_mask::traffic_class);
    return fields.applied_to(asked);
}

PathClass Equivalence::shared_class(const PathClass& asked) const
{
    return PathClass::of(shared_key(key_of(asked.query(), UMAD_METHOD_GET, asked.route())));
}

bool sa_may_have_qos(MadView class_port_info)
{
    auto info = class_port_info.record<umad_class_port_info>();
    return class_port_info.status() != 0 || info.class_ver == 0 ||
           (umad_class_cap_mask2(&info) & UMAD_SA_CAP_MASK2_IS_QOS_SUP);
}

QosFields QosFields::of(PathView path, std::uint64_t mask)
{
    return {path.service_id(), static_cast<std::uint16_t>(mask & components), path.qos_class(), path.traffic_class()};
}

QueryKey QosFields::applied_to(const QueryKey& key) const
{
    PathQuery query(0, load<ibv_path_record>(key.fields.data()));
    query.service_id(service_id).qos_class(qos_class).traffic_class(traffic_class);
    return {(key.mask & ~std::uint64_t{components}) | mask, key.envelope, load<RecordWords>(&query.record())};
}

} // namespace sacache
