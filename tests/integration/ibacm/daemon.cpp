#include "integration/ibacm/daemon.hpp"

#include "integration/ibacm/callers.hpp"
#include "integration/ibacm/namespaces.hpp"

#include <filesystem>

namespace sacache::test {
namespace {

// ASan looks for the C++ runtime only at the start, before ibacm has loaded the provider.
#ifdef __SANITIZE_ADDRESS__
const char* const cxx_runtime = " libstdc++.so.6";
#else
const char* const cxx_runtime = "";
#endif

} // namespace

std::string provider_library()
{
    return staged_libdir() + "/ibacm/libsacache-ibacm.so";
}

std::string verbs_stub()
{
    return build_path("tests/integration/ibacm/libverbs-stub.so");
}

std::string ip_of(int host)
{
    return "10.1." + std::to_string(host / 250) + "." + std::to_string(host % 250 + 1);
}

Ibacm::Ibacm(Fabric& fabric, const IbacmOptions& options)
    : Ibacm(fabric.host().cached({}, options.preload + " " + verbs_stub() + cxx_runtime), "ibsim0", fabric.size(),
            options)
{
}

Ibacm::Ibacm(const Command& on_host, const std::string& device, int hosts, const IbacmOptions& options)
    : process_(prepare(on_host, device, hosts, options))
{
    // The stock provider refuses every request until it has joined its own group. It keeps no forced query's answer.
    const auto is_ready = [&] {
        return AcmClient::can_connect() && (options.provider != "ibacmp" ||
                                            AcmClient().ask(by_gid(Fabric::gid(0), ACM_FLAGS_QUERY_SA)).status == 0);
    };
    if (!eventually([&] { return !process_.running() || is_ready(); }) || !process_.running())
        throw std::runtime_error("ibacm did not start:\n" + process_.errors() + log());
}

Command Ibacm::prepare(Command command, const std::string& device, int host_count, const IbacmOptions& options) const
{
    if (!is_in_private_namespaces() && !getenv("QEMU_RIG_GUEST"))
        throw std::logic_error("ibacm would take the machine's own sockets: call enter_private_namespaces() first");
    std::filesystem::remove("/run/ibacm.sock");

    // As installed: side by side, and not as links, which ibacm passes over.
    std::filesystem::create_directory(directory_ / "providers");
    std::filesystem::copy(provider_library(), directory_ / "providers");
    std::filesystem::copy(STOCK_PROVIDER, directory_ / "providers");
    // One of the places where the provider looks for the program, to start an agent.
    std::filesystem::create_symlink(sacache_program(), directory_ / "providers/sacache");

    std::string hosts;
    for (int host = 0; host < host_count; ++host)
        for (const std::string& address : {FatTree::name(host), ip_of(host)})
            hosts += address + " " + gid_text(Fabric::gid(host)) + "\n";
    write_file(hosts_file(), hosts);
    write_file(directory_ / "addresses",
               "h0 " + device + " 1 default\n" + ip_of(0) + " " + device + " 1 default\n" + options.addresses);
    write_file(directory_ / "options",
               "log_file " + directory_ / "log" + "\nlock_file " + directory_ / "lock" + "\nprovider_lib_path " +
                   directory_ / "providers" + "\naddr_data_file " + hosts_file() +
                   "\naddr_preload acm_hosts\nsupport_ips_in_addr_cfg 1\ntimeout 20000\nprovider " + options.provider +
                   " default\n" + options.options);

    command.arguments = {"ibacm", "--systemd", "-O", directory_ / "options", "-A", directory_ / "addresses"};
    for (const auto& [name, value] : options.environment)
        command.environment[name] = value;
    // It is to report to the test, not to the service manager that the test may run under.
    return command.with("NOTIFY_SOCKET", "/run/no-manager");
}

Outcome Ibacm::acme(Arguments arguments) const
{
    arguments.insert(arguments.begin(), "ib_acme");
    return run({.arguments = arguments, .directory = directory_.path()});
}

Command Ibacm::rdma_resolve(const Arguments& destinations) const
{
    Command command{{build_path("tests/integration/ibacm/rdma-resolve"), ip_of(0)},
                    {{"LD_PRELOAD", verbs_stub()}},
                    directory_.path()};
    command.arguments.insert(command.arguments.end(), destinations.begin(), destinations.end());
    return command;
}

} // namespace sacache::test
