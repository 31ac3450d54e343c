#include "commands.hpp"
#include "publisher/publisher.hpp"
#include "publisher/status.hpp"

#include <csignal>

namespace sacache {
namespace {

// The first three choose no SL of their own.
const std::vector<std::string>& routing_engines()
{
    static const std::vector<std::string> names{"minhop", "updn", "ftree", "dnup",       "dor",   "file",
                                                "lash",   "nue",  "sssp",  "torus-2qos", "dfsssp"};
    return names;
}
constexpr std::size_t merging_engines = 3;

int show_publisher(const std::string& directory, bool as_metrics, bool json)
{
    const nlohmann::json status = read_publisher_status(directory);
    if (as_metrics) {
        fmt::print("{}", publisher_metrics(status, json));
        return 0;
    }
    json ? print_json(status) : fmt::print("{}", publisher_status_text(status));
    return status["state"] == "current" || status["state"] == "outdated" ? 0 : 1;
}

void create_signing_key(const std::string& path, bool json)
{
    const std::string public_key = publish::key_text(publish::SigningKey::create(path).public_key());
    if (json)
        print_json({{"key_file", path}, {"public_key_file", path + ".pub"}, {"public_key", public_key}});
    else
        fmt::print("Wrote {0}, which stays on the publishers, and {0}.pub, for the hosts' public_key_file.\n",
                   printable(path));
}

void run_publisher(const PublisherOptions& options, bool once, bool json)
try {
    // The command may itself be running under the preload.
    setenv("SACACHE_MODE", "off", 1);
    std::signal(SIGXFSZ, SIG_IGN);
    Publisher publisher(options);
    if (!once)
        return publisher.serve();
    const nlohmann::json pass = publisher.run_once();
    json ? print_json(pass) : fmt::print("{}", pass_text(pass));
} catch (const publish::Refusal& refusal) {
    throw std::runtime_error(std::string("refusing to publish: ") + refusal.what());
}

} // namespace

int publish_command(CommandLine& line)
{
    PublisherOptions options;
    std::string new_key;
    std::optional<std::size_t> engine;
    bool once = false;
    bool status = false;
    bool metrics = false;
    bool json = false;
    line.text("--new-key", "FILE", new_key, "Write a signing key to FILE and its public half to FILE.pub");
    line.text("--key", "FILE", options.key_file, "Sign with this key");
    line.text("-o,--output", "DIR", options.output, "The directory that a web server or a file system carries");
    line.flag("--once", once, "Make one generation and exit");
    line.choice("--routing-engine", routing_engines(), engine, "The SM's engine");
    line.option("-P,--port", "PORT", port_syntax(options.port), "The local port, if there are several");
    line.text("-c,--config", "FILE", options.config_path, "Instead of $SACACHE_CONFIG or /etc/sacache/sacache.toml");
    line.flag("--status", status, "Show the publisher of --output; exit 1 unless it is publishing");
    line.flag("--metrics", metrics, "Print its counters for Prometheus");
    line.json_flag(json);
    line.footer("The config file gives sa_key_file, qos_policy, max_age and replicas. With minhop, updn or ftree\n"
                "declared, hosts on different leaves share a table. SIGHUP rereads the key and the config.");
    line.parse();

    if (!new_key.empty() + !options.key_file.empty() + status + metrics != 1)
        throw UsageError("give one of --key, --new-key, --status and --metrics");
    if (options.key_file.empty() && (once || engine))
        throw UsageError("--once and --routing-engine need --key");
    if (new_key.empty() == options.output.empty())
        throw UsageError(new_key.empty() ? "--output is missing" : "--new-key takes no --output");
    if (status || metrics)
        return show_publisher(options.output, metrics, json);
    if (!new_key.empty()) {
        create_signing_key(new_key, json);
        return 0;
    }
    if (engine && routing_engines()[*engine] == "dfsssp")
        throw std::runtime_error(
            "refusing to publish: dfsssp picks an SL at random for each query, so no table is exact");
    options.merges_leaves = engine && *engine < merging_engines;
    run_publisher(options, once, json);
    return 0;
}

} // namespace sacache
