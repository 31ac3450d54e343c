#include "integration/published/web_server.hpp"

#include "integration/relay/network.hpp"
#include "support/skip.hpp"

namespace sacache::test {
namespace {

// The namespace is ours alone, so any port is free.
int next_port = 8065;

std::string with_directive(std::string config, const std::string& name, const std::string& value)
{
    const size_t start = config.find("\n    " + name + ' ');
    if (start == std::string::npos)
        throw std::runtime_error("the nginx example has no " + name);
    return config.replace(start, config.find(';', start) - start, "\n    " + name + ' ' + value);
}

} // namespace

void WebServer::prepare()
{
    skip_without({"nginx", "openssl"});
    if (const std::string obstacle = enter_private_network(); !obstacle.empty())
        skip_and_exit(obstacle);
}

WebServer::WebServer(const std::vector<std::string>& roots, bool uses_tls)
{
    std::string settings = "log_format short '$status $bytes_sent $uri';\naccess_log off;\n";
    for (const std::string kind : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"})
        settings.append(kind).append("_temp_path .;\n");
    if (uses_tls) {
        const Outcome made = run({{"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                                   "-nodes", "-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1",
                                   "-keyout", directory_ / "key", "-out", certificate()}});
        if (made.status != 0)
            throw std::runtime_error("openssl makes no certificate: " + made.err);
        settings += "ssl_certificate certificate;\nssl_certificate_key key;\n";
    }

    for (const std::string& root : roots) {
        const std::string address = "127.0.0.1:" + std::to_string(next_port++);
        urls_.push_back((uses_tls ? "https://" : "http://") + address);
        std::string server = read_file(source_path("docs/examples/nginx.conf"));
        const std::string listen = uses_tls ? address + " ssl" : address;
        server = with_directive(server, "listen", listen);
        server = with_directive(server, "root", root);
        settings += with_directive(server, "access_log", "requests short");
    }
    write_file(directory_ / "nginx.conf", "daemon off;\nmaster_process off;\nuser root root;\npid pid;\nerror_log "
                                          "stderr;\nevents {}\nhttp {\n" +
                                              settings + "}\n");
    nginx_.emplace(
        Command{{"sh", "-c", R"(PATH=$PATH:/usr/sbin exec nginx -p "$0/" -c nginx.conf)", directory_.path()}});
    // It writes this file once it listens.
    if (!eventually([&] { return !nginx_->running() || !read_file(directory_ / "pid").empty(); }) || !nginx_->running())
        throw std::runtime_error("nginx did not start: " + nginx_->errors());
}

} // namespace sacache::test
