#include "ibacm/question.hpp"

#include <infiniband/acm_prov.h>

namespace sacache::ibacm {
namespace {

constexpr unsigned all_paths = 0x7f;

} // namespace

Question::Question(const ibv_path_record& path, std::optional<PKey> unnamed, const PortState& port)
    : unnamed_(unnamed), lmc_(port.lmc)
{
    ibv_path_record record = path;
    const std::uint64_t mask = be64toh(acm_path_comp_mask(&record));
    loose_ = PathQuery(mask & ~path_mask::reversible, record);
    if (!(mask & path_mask::source) && (mask & path_mask::dgid))
        loose_.from(port.gid());
    else if (!(mask & path_mask::source))
        loose_.from(port.lid);

    PathQuery exact = loose_;
    if (mask & path_mask::reversible)
        exact.reversible();
    if (unnamed)
        exact.pkey(*unnamed);
    exact_ = key_of(exact, UMAD_METHOD_GET, port.default_route());
}

QueryKey Question::preferred() const
{
    // A table costs the SA an acknowledgement, which sharing is worth only where other programs ask too.
    return loose_.mask() & ~PathClass::selecting ? exact_ : key_in(Shape::table_of_one);
}

bool Question::accepts(const ibv_path_record& path) const
{
    return (!exact_.path().reversible() || PathView(path).reversible()) &&
           (!unnamed_ || partition_of(PathView(path).pkey()) == partition_of(*unnamed_));
}

QueryKey Question::key_in(Shape shape) const
{
    switch (shape) {
    case Shape::preferred:
        return preferred();
    case Shape::get:
        return key_of(loose_, UMAD_METHOD_GET, exact_.route());
    case Shape::table_of_one:
        return shared_path_key(key_in(Shape::get));
    case Shape::table:
        return key_of(PathQuery(loose_).path_count(all_paths), UMAD_SA_METHOD_GET_TABLE, exact_.route());
    case Shape::exact:
        break;
    }
    return exact_;
}

Result result_of(MadView response)
{
    switch (response.status()) {
    case 0:
        if (response.record_count() == 0 || response.data().size() < sizeof(ibv_path_record))
            return {ACM_STATUS_ENODATA};
        return {ACM_STATUS_SUCCESS, response.record<ibv_path_record>()};
    case sa_status(UMAD_SA_STATUS_NO_RECORDS):
        return {ACM_STATUS_ENODATA};
    case sa_status(UMAD_SA_STATUS_NO_RESOURCES):
        return {ACM_STATUS_ENOMEM};
    case sa_status(UMAD_SA_STATUS_INVALID_GID):
        return {ACM_STATUS_EDESTADDR};
    default:
        return {ACM_STATUS_EINVAL};
    }
}

} // namespace sacache::ibacm
