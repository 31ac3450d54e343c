#pragma once

#include "support/files.hpp"
#include "support/process.hpp"

namespace sacache::test {

// Stock nginx with docs/examples/nginx.conf, on the loopback interface of the test's own network namespace.
class WebServer {
public:
    // Call it before anything else is started. It skips the case if the machine cannot run one.
    static void prepare();

    // Each root has a port of its own. With `uses_tls` it makes a certificate for itself. Returns when it accepts
    // connections.
    explicit WebServer(const std::vector<std::string>& roots, bool uses_tls = false);

    const std::string& url(size_t root = 0) const { return urls_.at(root); }
    std::string certificate() const { return directory_ / "certificate"; }
    Process& process() { return *nginx_; }
    // A line for each request: "STATUS BYTES PATH".
    std::string requests() const { return read_file(directory_ / "requests"); }

private:
    TempDir directory_;
    std::vector<std::string> urls_;
    std::optional<Process> nginx_;
};

} // namespace sacache::test
