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

} // namespace

void Gate::set_fault(const Fault& fault)
{
    std::lock_guard lock(mutex_);
    fault_ = fault;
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
    std::unique_lock lock(mutex_);
    ++counter_for(traffic_, request.mad_hdr);
    const Fault fault = fault_;
    lock.unlock();
    if (fault.silent)
        return false;
    if (!fault.busy || request.mad_hdr.method & UMAD_METHOD_RESP_MASK)
        return true;
    hold(port, refusal(request, UMAD_STATUS_BUSY));
    return false;
}

void Gate::hold(size_t port, Bytes packet)
{
    std::lock_guard lock(mutex_);
    idle_from_ = std::max(idle_from_, Clock::now()) + fault_.service_time;
    const auto due = idle_from_ + fault_.delay;
    if (fault_.twice)
        held_.emplace(due, Answer{port, packet});
    held_.emplace(due, Answer{port, std::move(packet)});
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
