#include "support/fake/gate.hpp"

#include <utility>

namespace sacache::test {
namespace {

size_t& counter_for(Traffic& traffic, const umad_hdr& header)
{
    const auto attribute = be16toh(header.attr_id);
    if (header.method == UMAD_METHOD_REPORT_RESP)
        return traffic.report_answers;
    if (attribute == UMAD_SA_ATTR_PATH_REC)
        return header.method == UMAD_METHOD_GET ? traffic.path_gets : traffic.path_tables;
    if (attribute == UMAD_SA_ATTR_MCMEMBER_REC && header.method == UMAD_METHOD_SET)
        return traffic.joins;
    if (attribute == UMAD_SA_ATTR_MCMEMBER_REC && header.method == UMAD_SA_METHOD_DELETE)
        return traffic.leaves;
    return traffic.others;
}

bool names_both_ends(const umad_sa_packet& request)
{
    using namespace path_mask;
    const uint64_t mask = be64toh(request.comp_mask);
    return mask & (sgid | slid) && mask & (dgid | dlid);
}

bool is_open_to_untrusted(const umad_sa_packet& request)
{
    const uint8_t method = request.mad_hdr.method;
    switch (be16toh(request.mad_hdr.attr_id)) {
    case UMAD_SA_ATTR_PATH_REC:
        return method == UMAD_METHOD_GET || names_both_ends(request);
    case UMAD_SA_ATTR_MCMEMBER_REC:
    case UMAD_SA_ATTR_SERVICE_REC:
        return method != UMAD_SA_METHOD_GET_TABLE;
    case UMAD_ATTR_INFORM_INFO:
        return method == UMAD_METHOD_SET;
    case UMAD_ATTR_CLASS_PORT_INFO:
        return true;
    default:
        return false;
    }
}

} // namespace

bool is_whole_table(const umad_sa_packet& request)
{
    const auto attribute = be16toh(request.mad_hdr.attr_id);
    return request.mad_hdr.method == UMAD_SA_METHOD_GET_TABLE &&
           (attribute == UMAD_SA_ATTR_PATH_REC ? !names_both_ends(request)
                                               : attribute == UMAD_SA_ATTR_NODE_REC && !request.comp_mask);
}

void Gate::set_fault(const Fault& fault)
{
    std::lock_guard lock(mutex_);
    fault_ = fault;
    script_ = {};
}

void Gate::set_script(Script script)
{
    std::lock_guard lock(mutex_);
    fault_ = {};
    script_ = std::move(script);
}

Traffic Gate::traffic() const
{
    std::lock_guard lock(mutex_);
    return traffic_;
}

Traffic Gate::take_traffic()
{
    std::lock_guard lock(mutex_);
    return std::exchange(traffic_, {});
}

bool Gate::admit(size_t port, const umad_sa_packet& request)
{
    std::lock_guard lock(mutex_);
    const Fault fault = script_ ? script_(request) : fault_;
    ++counter_for(traffic_, request.mad_hdr);
    if (request.mad_hdr.method & UMAD_METHOD_RESP_MASK)
        return !fault.silent;
    const bool whole = is_whole_table(request);
    traffic_.whole_tables += whole;
    if (drops(fault, request)) {
        ++traffic_.dropped;
        return false;
    }

    Schedule schedule = take_turn(fault);
    if (fault.busy || (whole && fault.refuses_tables)) {
        enqueue(schedule, {port, refusal(request, fault.busy ? UMAD_STATUS_BUSY : UMAD_SA_STATUS_NO_RESOURCES << 8)});
        return false;
    }
    schedule.is_whole_table = whole;
    if (whole)
        schedule.due += fault.table_delay;
    admitted_.emplace(std::pair(port, uint64_t{request.mad_hdr.tid}), schedule);
    return true;
}

bool Gate::drops(const Fault& fault, const umad_sa_packet& request) const
{
    const bool trusted = !fault.trust_key || be64toh(read_at<__be64>(request.sm_key)) == fault.trust_key;
    return fault.silent || (fault.max_wait && idle_from_ - Clock::now() > *fault.max_wait) ||
           !(trusted || is_open_to_untrusted(request));
}

Gate::Schedule Gate::take_turn(const Fault& fault)
{
    idle_from_ = std::max(idle_from_, Clock::now()) + fault.service_time;
    return {idle_from_ + fault.delay, fault.twice};
}

void Gate::hold(size_t port, Bytes packet)
{
    std::lock_guard lock(mutex_);
    const auto header = read_at<umad_hdr>(packet);
    const auto [oldest, end] = admitted_.equal_range({port, uint64_t{header.tid}});
    const bool is_answer = oldest != end && header.method & UMAD_METHOD_RESP_MASK;
    enqueue(is_answer ? admitted_.extract(oldest).mapped() : take_turn(fault_), {port, std::move(packet)});
}

void Gate::enqueue(const Schedule& schedule, Answer answer)
{
    if (const size_t record_size = be16toh(read_at<umad_sa_packet>(answer.packet).attr_offset) * size_t{8};
        schedule.is_whole_table && record_size)
        traffic_.table_records += (answer.packet.size() - sa_header_size) / record_size;
    if (schedule.twice)
        held_.emplace(schedule.due, answer);
    held_.emplace(schedule.due, std::move(answer));
}

std::optional<Gate::Answer> Gate::pop_due()
{
    if (held_.empty() || held_.begin()->first > Clock::now())
        return std::nullopt;
    return std::move(held_.extract(held_.begin()).mapped());
}

std::optional<Clock::time_point> Gate::next_due() const
{
    return held_.empty() ? std::nullopt : std::optional(held_.begin()->first);
}

} // namespace sacache::test
