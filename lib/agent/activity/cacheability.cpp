#include "agent/activity/cacheability.hpp"

#include "mad/member_rules.hpp"

namespace sacache {
namespace {

Reason why_key_is_not_cacheable(const QueryKey& key, const PortState& port)
{
    if (!key.is_path())
        return Reason::group_member;
    const PathView path = key.path();
    const bool leaves_subnet = ((key.mask & path_mask::dgid) && !port.on_subnet(path.dgid())) ||
                               ((key.mask & path_mask::dlid) && !is_unicast(path.dlid()));
    return leaves_subnet ? Reason::other_destination : Reason::other_source;
}

} // namespace

Reason why_not_cacheable(const LogEntry& sent, const PortState& port, QueryKey& key)
{
    const MadView mad(sent.mad);
    const bool is_query = mad.method() == UMAD_METHOD_GET || mad.method() == UMAD_SA_METHOD_GET_TABLE;
    const bool is_change = mad.attribute() == UMAD_SA_ATTR_MCMEMBER_REC &&
                           (mad.method() == UMAD_METHOD_SET || mad.method() == UMAD_SA_METHOD_DELETE);
    if (sent.route == Route{})
        return Reason::not_to_sa;
    if (!RecordType::of(mad.attribute()))
        return Reason::attribute;
    if (!is_query && !is_change)
        return Reason::method;
    if (sent.length != mad_size || !mad.is_plain_sa_request())
        return Reason::unusual;

    if (is_change) {
        const auto change = membership_change_in(mad, port);
        if (change)
            key = policy_key_of(*change, sent.route);
        return change ? Reason::none : Reason::other_port;
    }
    if (!KeyMaker().make(mad, sent.route, key))
        return Reason::unusual;
    if (!key.is_cacheable(port))
        return why_key_is_not_cacheable(key, port);
    return sent.flags & LogEntry::unanswerable ? Reason::unanswerable : Reason::none;
}

} // namespace sacache
