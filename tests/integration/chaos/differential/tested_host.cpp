#include "integration/chaos/differential/tested_host.hpp"

#include <fstream>
#include <utility>

namespace sacache::test {

TestedHost::TestedHost(const Workload& workload, unsigned seed, Cache cache)
    : workload_(workload), seed_(seed), cache_(cache)
{
    rig_.limit_in_flight(workload.has_flow_control ? FakeDriver::kernel_max_in_flight : FakeDriver::no_limit);
    rig_.with_sa([](ModelSa& sa) {
        sa.mimic_group_leak();
        sa.vary_sl_by_service_id();
    });
    rig_.configure("audit_interval = \"1s\"\n");
    if (cache != Cache::none)
        agent_ = &rig_.start_agent();
#ifdef HAS_IBACM_RIG
    if (cache == Cache::with_ibacm)
        ibacm_.emplace(
            rig_.cached({}, verbs_stub()), "fake0", 1,
            IbacmOptions{.options = "timeout " + std::to_string(usual_try.count()) + "\nretries 1\nsa_depth 1024\n"});
#endif
    for (size_t seat = 0; seat < seats.size(); ++seat)
        start_player(static_cast<int>(seat), 0ms);
    for (auto& player : players_)
        player->read_line();
    rig_.gate().set_script([this](const umad_sa_packet& request) { return on_request(request); });
}

TestedHost::~TestedHost()
{
    rig_.gate().set_fault({});
    munmap(&board_, sizeof board_);
    munmap(&results_, sizeof results_);
}

void TestedHost::start_player(int seat, Duration from)
{
    FrontEnd front_end = seats.at(seat);
    if (cache_ == Cache::none || (front_end == FrontEnd::ibacm && cache_ == Cache::without_ibacm))
        front_end = FrontEnd::preload;
    const Arguments arguments{build_path("tests/integration/chaos/differential/differential-player"),
                              std::to_string(seed_), std::to_string(seat), std::to_string(from.count()),
                              name_of(front_end)};
    const bool is_plain = cache_ == Cache::none || front_end == FrontEnd::ibacm;
    players_.at(seat).emplace(is_plain ? rig_.plain(arguments) : rig_.cached(arguments));
}

Fault TestedHost::on_request(const umad_sa_packet& request)
{
    const Phase& phase = workload_.phase_at(results_.now());
    const Fault& fault = phase.fault;
    const auto attribute = be16toh(request.mad_hdr.attr_id);
    if (request.mad_hdr.method & UMAD_METHOD_RESP_MASK)
        return fault;
    if (attribute == UMAD_SA_ATTR_PATH_REC || attribute == UMAD_ATTR_CLASS_PORT_INFO || is_whole_table(request)) {
        ++load_.queries;
        ++load_.queries_by_phase[phase.from];
    } else {
        ++load_.upkeep;
    }

    // A leave that the next join makes good is too brief for check() to see.
    if (request.mad_hdr.method == UMAD_SA_METHOD_DELETE && !fault.silent && !fault.busy) {
        const auto member = read_at<umad_sa_mcmember_record>(request.data);
        const int group = member.mgid[sizeof member.mgid - 1];
        note_eviction(group, member.scope_state & held(group), "the SA is sent a leave");
    }
    return fault;
}

uint8_t TestedHost::held(int group) const
{
    uint8_t bits = 0;
    for (const auto& seat : board_.seat)
        bits |= seat.held.at(group);
    return bits;
}

void TestedHost::note_eviction(int group, uint8_t bits, const std::string& how)
{
    if (bits)
        evictions_.try_emplace(group, "at " + std::to_string(results_.now().count()) +
                                          " ms a living program holds JoinState " + std::to_string(bits) +
                                          " of group " + std::to_string(group) + ", and " + how);
}

void TestedHost::restart_sa()
{
    rig_.with_sa([&](ModelSa& sa) {
        sa.restart();
        forgotten_.fill(0xf);
    });
}

void TestedHost::kill(int seat, Duration at)
{
    // Stopped first, so that it has let go on the board before the agent can see it dead.
    players_.at(seat)->signal(SIGSTOP);
    for (auto& bits : board_.seat.at(seat).held)
        bits = 0;
    players_.at(seat).reset();
    board_.seat.at(seat).finished_threads = 0;
    for (size_t index = 0; index < workload_.operations.size(); ++index)
        if (workload_.operations[index].seat == seat && result(index).state == Result::State::pending)
            results_.of.at(index).state = Result::State::killed;
    start_player(seat, std::max(at, results_.now()));
}

void TestedHost::signal_agent(int number)
{
    if (agent_)
        agent_->signal(number);
}

Duration TestedHost::take_agent_wait()
{
    int64_t running = 0, waiting = 0;
    std::ifstream("/proc/" + std::to_string(agent_->pid()) + "/schedstat") >> running >> waiting;
    const auto total = std::chrono::floor<Duration>(std::chrono::nanoseconds(waiting));
    return total - std::exchange(agent_wait_, total);
}

void TestedHost::check()
{
    for (auto& player : players_)
        if (!player->running())
            throw std::runtime_error("a program ended with status " + std::to_string(player->wait()) + ": " +
                                     player->errors());
    if (agent_ && !agent_->running())
        throw std::runtime_error("the agent ended: " + agent_->errors());
    // The SA stands still meanwhile, so what a program holds at any moment in here, the SA must have.
    rig_.with_sa([&](ModelSa& sa) {
        for (int group = 0; group < Board::groups; ++group) {
            const uint8_t at_sa = sa.join_state(test_mgid(group), 0);
            forgotten_.at(group) &= ~at_sa;
            note_eviction(group, held(group) & ~at_sa & ~forgotten_.at(group), "the SA lacks it");
        }
    });
}

bool TestedHost::is_finished() const
{
    for (size_t seat = 0; seat < seats.size(); ++seat) {
        if (const auto printed = players_.at(seat)->errors(); !printed.empty())
            throw std::runtime_error("a program printed: " + printed);
        if (board_.seat.at(seat).finished_threads < 2)
            return false;
    }
    return std::ranges::none_of(results_.of, [](const Result& each) { return each.state == Result::State::pending; });
}

Load TestedHost::load()
{
    Load load = rig_.with_sa([&](ModelSa&) { return load_; });
    load.table_records = rig_.gate().traffic().table_records;
    return load;
}

std::vector<std::string> TestedHost::evictions()
{
    return rig_.with_sa([&](ModelSa&) {
        std::vector<std::string> texts;
        texts.reserve(evictions_.size());
        for (const auto& [group, text] : evictions_)
            texts.push_back(text);
        return texts;
    });
}

} // namespace sacache::test
