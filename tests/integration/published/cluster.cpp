#include "integration/published/cluster.hpp"

#include "support/fake/protocol.h"

#include <filesystem>

namespace sacache::test {

PublishingCluster::PublishingCluster(const FabricOptions& options, int hosts) : OpenSmFabric(options, hosts)
{
    for (int host = 0; host < hosts; ++host) {
        const std::string number = std::to_string(host);
        const auto link = [&](const std::string& name, const std::string& target) {
            std::filesystem::create_directories(std::filesystem::path(root_of(host) + name).parent_path());
            std::filesystem::create_symlink(directory() + target, root_of(host) + name);
        };
        for (const std::string& name :
             {"/sys/class/infiniband/fake" + number, std::string("/sys/class/infiniband_mad/abi_version")})
            link(name, name);
        // libibumad looks at no more than the first 64.
        for (const std::string umad : {"/sys/class/infiniband_mad/umad", "/dev/infiniband/umad"})
            link(umad + '0', umad + number);
        write_file(root_of(host) + "/sacache.toml", "");
    }
    write_file(policy_file(), options.qos_policy);
    write_file(directory() + "/sa.key", std::to_string(options.sa_key));
    std::filesystem::permissions(directory() + "/sa.key", std::filesystem::perms::owner_read);
    if (const Outcome made = sacache({"publish", "--new-key", directory() + "/key"}); made.status != 0)
        throw std::runtime_error("no key was made: " + made.err);
}

Command PublishingCluster::on(int host, const Command& command) const
{
    return command.with(FAKE_UMAD_ROOT_VARIABLE, root_of(host))
        .with("SACACHE_DIR", root_of(host) + "/run")
        .with("SACACHE_CONFIG", root_of(host) + "/sacache.toml");
}

Outcome PublishingCluster::sacache_on(int host, Arguments arguments) const
{
    arguments.insert(arguments.begin(), sacache_program());
    return run(on(host, plain(arguments)));
}

nlohmann::json PublishingCluster::port_status(int host) const
{
    return nlohmann::json::parse(sacache_on(host, {"status", "--json"}).out)["ports"][0];
}

Process& PublishingCluster::start_agent_on(int host, const std::string& config)
{
    write_file(root_of(host) + "/sacache.toml", "capacity = 1024\n" + config);
    return agents_.emplace_back(on(host, plain({sacache_program(), "agent"})));
}

Command PublishingCluster::publisher(int host, const Arguments& more, const std::string& config)
{
    const std::string file = root_of(host) + "/publisher.toml";
    write_file(file, config + "sa_key_file = '" + directory() + "/sa.key'\n" +
                         (fabric().options().qos_policy.empty() ? "" : "qos_policy = '" + policy_file() + "'\n"));
    Arguments arguments{sacache_program(), "publish", "--key", directory() + "/key", "--output", output_of(host)};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return on(host, plain(arguments)).with("SACACHE_CONFIG", file);
}

std::string PublishingCluster::published_at(const std::vector<std::string>& urls) const
{
    return "[published]\nurls = " + nlohmann::json(urls).dump() + "\npublic_key_file = '" + directory() + "/key.pub'\n";
}

} // namespace sacache::test
