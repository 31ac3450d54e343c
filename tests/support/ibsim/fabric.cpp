#include "support/ibsim/fabric.hpp"

#include "support/ibsim/sa_tap.h"
#include "support/skip.hpp"

#include <filesystem>
#include <iomanip>
#include <sstream>
#include <sys/prctl.h>
#include <unistd.h>

namespace sacache::test {
namespace {

constexpr auto ibsim_prompt = "sim> ";

Command simulator_command(const FabricOptions& options, const TempDir& directory, const std::string& socket_name)
{
    skip_without({"ibsim", "opensm", "saquery"});
    if (std::string_view(UMAD2SIM).empty())
        skip_and_exit("libumad2sim is not installed");
    const FatTree tree{options.hosts};
    const bool is_tree = options.net_file.empty();
    write_file(directory / "fabric.net", is_tree ? tree.net_file() : options.net_file);
    // Another topology may have a switch of 8 ports for each host.
    const int switches = is_tree ? tree.switches() : tree.hosts;
    return {{"ibsim", "-s", "-N", std::to_string(tree.hosts + switches + 2), "-S", std::to_string(switches + 1), "-P",
             std::to_string(is_tree ? tree.ports() : 11 * tree.hosts), "fabric.net"},
            {{"IBSIM_SOCKNAME", socket_name}},
            directory.path()};
}

std::string first_port_of(int host)
{
    return "\"" + FatTree::name(host) + "\"[1]";
}

} // namespace

Fabric::Fabric(FabricOptions options)
    : options_(std::move(options)),
      socket_name_(std::filesystem::path(directory()).filename().string() + "." + std::to_string(getpid())),
      traffic_(traffic_file()), simulator_(simulator_command(options_, directory_, socket_name_))
{
    // Agents that start themselves and detach become our children, so that we can find and end them.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    simulator_.read_until(ibsim_prompt);
    start_sm();
}

Fabric::~Fabric()
{
    hosts_.clear();
    sm_.reset();
    try {
        simulator_.kill();
        // The death of one can hand us its children.
        for (auto left = children_in(directory()); !left.empty(); left = children_in(directory()))
            std::ranges::for_each(left, kill_descendant);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "cannot end the fabric's processes: %s\n", error.what());
    }
}

Host& Fabric::host(int index)
{
    return hosts_.try_emplace(index, *this, index).first->second;
}

RawGid Fabric::gid(int host)
{
    return make_gid(0xfe80'0000'0000'0000, FatTree::port_guid(host));
}

uint16_t Fabric::lid(int host) const
{
    if (const auto moved = moved_.find(host); moved != moved_.end())
        return moved->second << options_.lmc;
    // The first block of LIDs is not usable, and the second is the SM's.
    return ((host + lid_rotation_) % size() + 2) << options_.lmc;
}

std::string Fabric::console(const std::string& command)
{
    simulator_.write_line(command);
    return simulator_.read_until(ibsim_prompt);
}

void Fabric::unlink(int host)
{
    console("Unlink " + first_port_of(host));
}

void Fabric::relink(int host)
{
    console("ReLink " + first_port_of(host));
}

void Fabric::free_dead_slots()
{
    std::istringstream attached(console("Attached"));
    for (std::string line; std::getline(attached, line);) {
        int slot = 0;
        pid_t pid = 0;
        if (std::sscanf(line.c_str(), "Client %d: pid %d", &slot, &pid) == 2 && !alive(pid))
            console("X " + std::to_string(slot));
    }
}

Command Fabric::on_node(const std::string& node, const std::string& preloads)
{
    free_dead_slots();
    auto libraries = preloads + " " UMAD2SIM;
    libraries.erase(0, libraries.find_first_not_of(' '));
    // Debian keeps OpenSM and the diagnostic tools off an ordinary user's PATH.
    const char* path = getenv("PATH");
    return {{},
            {{"IBSIM_SOCKNAME", socket_name_},
             {"SIM_HOST", node},
             {"LD_PRELOAD", libraries},
             {"PATH", std::string(path ? path : "/usr/bin") + ":/usr/sbin"}},
            directory()};
}

void Fabric::write_sm_files() const
{
    std::ostringstream lids;
    const auto assign = [&](uint64_t guid, int base) {
        lids << std::hex << std::setfill('0') << "0x" << std::setw(16) << guid << " 0x" << base << " 0x"
             << base + (1 << options_.lmc) - 1 << "\n\n";
    };
    assign(FatTree::sm_port_guid, 1 << options_.lmc);
    for (int index = 0; index < size(); ++index)
        assign(FatTree::port_guid(index), lid(index));
    write_file(directory_ / "guid2lid", lids.str());

    write_file(directory_ / "partitions.conf",
               options_.partitions.empty() ? "Default=0x7fff, ipoib : ALL=full;\n" : options_.partitions);
    write_file(directory_ / "qos-policy.conf", options_.qos_policy);

    std::ostringstream config;
    config << "lmc " << options_.lmc << "\nqos " << (options_.qos_policy.empty() ? "FALSE" : "TRUE") << "\nsa_key "
           << options_.sa_key << "\npartition_config_file " << directory_ / "partitions.conf"
           << "\nqos_policy_file " << directory_ / "qos-policy.conf"
           << "\nlog_file " << directory_ / "opensm.log"
           << "\ndump_files_dir " << directory() << "\nforce_log_flush TRUE\nfsync_high_avail_files FALSE"
           << "\nignore_other_sm TRUE\n" // An agent must pose as an SM to hear notices.
           << options_.sm_options << '\n';
    write_file(directory_ / "opensm.conf", config.str());
}

void Fabric::start_sm(Lids lids)
{
    if (lids == Lids::reassigned)
        ++lid_rotation_;
    write_sm_files();
    const auto log = directory_ / "opensm.log";
    std::filesystem::remove(log);

    auto command = on_node(sm_host_ ? FatTree::name(*sm_host_) : "sm",
                           build_path("tests/support/ibsim/libsa-tap.so") + " " + options_.sm_preload);
    command.arguments = {"opensm", "--config", directory_ / "opensm.conf"};
    auto& process = sm_.emplace(command.with(SA_TAP_VARIABLE, traffic_file())
                                    .with("OSM_CACHE_DIR", directory())
                                    .with("OSM_TMP_DIR", directory()));
    if (!eventually([&] { return !process.running() || contains(read_file(log), "SUBNET UP"); }, 3 * wait_limit) ||
        !process.running())
        throw std::runtime_error("OpenSM did not bring the subnet up:\n" + process.errors() + read_file(log));
}

void Fabric::kill_sm()
{
    sm_.reset();
    free_dead_slots();
}

void Fabric::restart_sm(Lids lids)
{
    kill_sm();
    start_sm(lids);
}

void Fabric::move_to_new_lid(int host)
{
    // Above the hosts come the switches.
    int block = size() + FatTree{size()}.switches() + 2;
    for (const auto& [other, taken] : moved_)
        block = std::max(block, taken + 1);
    moved_[host] = block;
    restart_sm();
}

void Fabric::fail_over_to(int host)
{
    sm_host_ = host;
    restart_sm();
}

Process& Fabric::sm()
{
    if (!sm_)
        throw std::logic_error("OpenSM is not running");
    return *sm_;
}

void Fabric::change_partitions(const std::string& partitions)
{
    write_file(directory_ / "partitions.conf", options_.partitions = partitions);
    sm().signal(SIGHUP);
}

void Fabric::change_qos_policy(const std::string& policy)
{
    write_file(directory_ / "qos-policy.conf", options_.qos_policy = policy);
    sm().signal(SIGHUP);
}

} // namespace sacache::test
