#include "support/qemu/guest_fabric.hpp"

#include "support/ibsim/fat_tree.hpp"

#include <filesystem>
#include <sstream>
#include <sys/prctl.h>

namespace sacache::test {
namespace {

constexpr int max_hosts = 62;
const std::string rig = "/run/rig/";
// These files tell the next case how much to set up again. The first describes the fabric, unless it is the default.
const std::string fabric_changed = rig + "fabric-changed";
const std::string sm_changed = rig + "sm-changed";

std::string description_of(const GuestOptions& options)
{
    return (options.hosts == GuestOptions{}.hosts ? "" : std::to_string(options.hosts) + " hosts\n") +
           (options.requires_grh ? "requires a GRH\n" : "") + (options.has_ipoib ? "" : "no IPoIB\n") +
           options.partitions;
}

std::string cable_is_out(int host)
{
    return rig + "cable-is-out-" + std::to_string(host);
}

std::string output_of(const Command& command)
{
    const Outcome outcome = run(command, 2 * wait_limit);
    if (outcome.status != 0)
        throw std::runtime_error(command.arguments.back() + " failed: " + outcome.out + outcome.err);
    return outcome.out;
}

void fabric(Arguments arguments)
{
    arguments.insert(arguments.begin(), "fabric");
    output_of({arguments});
}

unsigned counter(const std::string& name, int host)
{
    std::istringstream values(read_file("/sys/module/vib/parameters/" + name));
    std::string value;
    for (int index = 0; index <= host; ++index)
        std::getline(values, value, ',');
    return std::stoul(value);
}

Command prefixed(const Arguments& prefix, Command command)
{
    command.arguments.insert(command.arguments.begin(), prefix.begin(), prefix.end());
    return command;
}

} // namespace

GuestFabric::GuestFabric(GuestOptions options) : options_(std::move(options))
{
    if (!getenv("QEMU_RIG_GUEST"))
        throw std::logic_error("GuestFabric is for the guest: link the program with guest_main");
    // Agents that start themselves and detach become our children, so that we can find and end them.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    std::filesystem::permissions(directory(), std::filesystem::perms(0755));
    configure("");

    const std::string wanted = description_of(options_);
    const bool has_other_sm = !options_.qos_policy.empty() || !options_.sm_options.empty();
    const bool sm_was_changed = std::filesystem::remove(sm_changed);
    for (int host = 0; host < max_hosts; ++host)
        if (std::filesystem::remove(cable_is_out(host)))
            mark_changed();
    write_sm_files();
    if (read_file(fabric_changed) != wanted)
        restore_devices();
    else if (has_other_sm || sm_was_changed)
        fabric({"sm"});
    write_file(fabric_changed, wanted);
    if (has_other_sm)
        write_file(sm_changed, "");
}

GuestFabric::~GuestFabric()
{
    agent_.reset();
    try {
        for (auto left = children_in(directory()); !left.empty(); left = children_in(directory()))
            std::ranges::for_each(left, kill_descendant);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "cannot end the case's processes: %s\n", error.what());
    }
}

RawGid GuestFabric::gid(int host)
{
    return make_gid(0xfe80'0000'0000'0000, FatTree::port_guid(host));
}

uint16_t GuestFabric::lid(int host)
{
    return std::stoul(read_file("/sys/class/infiniband/" + device(host) + "/ports/1/lid"), nullptr, 0);
}

std::string GuestFabric::ip(int host, int network)
{
    return "10." + std::to_string(network) + ".0." + std::to_string(host + 1);
}

std::string GuestFabric::ipv6(int host, int network)
{
    return "fd00:" + std::to_string(network) + "::" + std::to_string(host + 1);
}

Command GuestFabric::plain(const Arguments& arguments) const
{
    return {arguments, {{"SACACHE_DIR", run_directory()}, {"SACACHE_CONFIG", config_file()}}, directory()};
}

Command GuestFabric::cached(const Arguments& arguments) const
{
    return plain(arguments).with("LD_PRELOAD", sacache_preload());
}

Command GuestFabric::on(int host, Command command)
{
    return host ? prefixed({"nsenter", "--net=" + rig + "net" + std::to_string(host)}, std::move(command)) : command;
}

Command GuestFabric::unprivileged(Command command)
{
    return prefixed({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, std::move(command));
}

Outcome GuestFabric::sacache(const Arguments& arguments) const
{
    return run(prefixed({sacache_program()}, plain(arguments)));
}

std::string GuestFabric::shell(const std::string& command) const
{
    return output_of(plain({"sh", "-ec", command}));
}

nlohmann::json GuestFabric::port_status(int host) const
{
    const auto status = nlohmann::json::parse(output_of(plain({sacache_program(), "status", "--json"})));
    for (const auto& port : status.at("ports"))
        if (port.at("device") == device(host))
            return port;
    throw std::runtime_error("the agent does not serve " + device(host));
}

Process& GuestFabric::start_agent()
{
    auto& agent = agent_.emplace(plain({sacache_program(), "agent"}));
    // The command is costly to start here, so it is not what waits.
    const auto is_up = [&] { return contains(agent.errors(), "serving") && sacache({"status"}).status == 0; };
    if (!eventually([&] { return !agent.running() || is_up(); }) || !agent.running())
        throw std::runtime_error("the agent did not start: " + agent.errors());
    return agent;
}

WireCounts GuestFabric::sent_by(int host)
{
    return {counter("sa_requests", host), counter("path_queries", host), counter("joins", host),
            counter("leaves", host)};
}

void GuestFabric::unplug(int host)
{
    write_file(cable_is_out(host), "");
    fabric({"unplug", std::to_string(host)});
}

void GuestFabric::plug(int host)
{
    fabric({"plug", std::to_string(host)});
    std::filesystem::remove(cable_is_out(host));
}

void GuestFabric::kill_sm()
{
    write_file(sm_changed, "");
    fabric({"stop-sm"});
}

void GuestFabric::restart_sm(const std::optional<std::string>& new_qos_policy)
{
    if (new_qos_policy) {
        write_file(sm_changed, "");
        options_.qos_policy = *new_qos_policy;
        write_sm_files();
    }
    fabric({"sm"});
}

void GuestFabric::signal_sm(int number)
{
    write_file(sm_changed, "");
    const pid_t sm = std::stoi(read_file(rig + "sm.pid"));
    ::kill(sm, number);
    const auto is_stopped = [&] { return contains(read_file("/proc/" + std::to_string(sm) + "/stat"), ") T "); };
    if (number == SIGSTOP && !eventually(is_stopped))
        throw std::runtime_error("OpenSM does not stop");
}

uint16_t GuestFabric::move_to_new_lid(int host)
{
    uint16_t fresh = 100;
    for (int other = 0; other < options_.hosts; ++other)
        fresh = std::max<uint16_t>(fresh, lid(other) + 1);
    fabric({"lid", std::to_string(host), std::to_string(fresh)});
    return fresh;
}

void GuestFabric::change_partitions(const std::string& partitions)
{
    mark_changed();
    options_.partitions = partitions;
    write_sm_files();
    signal_sm(SIGHUP);
}

void GuestFabric::change_qos_policy(const std::string& policy)
{
    options_.qos_policy = policy;
    write_sm_files();
    signal_sm(SIGHUP);
}

std::string GuestFabric::qos_policy_file() const
{
    return rig + "qos-policy.conf";
}

void GuestFabric::add_ipoib_partition(uint16_t pkey, int network)
{
    change({"partition", std::to_string(pkey), std::to_string(network)});
}

void GuestFabric::remove_devices()
{
    change({"down"});
}

void GuestFabric::restore_devices()
{
    change({options_.has_ipoib ? "up" : "subnet", std::to_string(options_.hosts),
            "requires_grh=" + std::to_string(options_.requires_grh)});
}

void GuestFabric::mark_changed()
{
    write_file(fabric_changed, "changed by a case");
}

void GuestFabric::change(const Arguments& arguments)
{
    mark_changed();
    fabric(arguments);
}

void GuestFabric::write_sm_files() const
{
    write_file(rig + "partitions.conf",
               options_.partitions.empty() ? "Default=0x7fff, ipoib : ALL=full;\n" : options_.partitions);
    write_file(qos_policy_file(), options_.qos_policy);
    write_file(rig + "opensm.conf",
               "partition_config_file " + rig + "partitions.conf\nqos_policy_file " + qos_policy_file() + "\nqos " +
                   (options_.qos_policy.empty() ? "FALSE" : "TRUE") + "\n" + options_.sm_options + "\n");
}

} // namespace sacache::test
