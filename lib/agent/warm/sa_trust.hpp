// An SA with a trust model silently drops queries for whole tables and for nodes, unless they carry its key.
#pragma once

#include "agent/core/served_port.hpp"

namespace sacache {

// Gives the port the key of Config::sa_key_file, and remembers what the SA has been found to drop.
class SaTrust final : public Service {
public:
    explicit SaTrust(ServedPort& port) : port_(port) { reconfigured(); }

    bool has_key() const { return has_key_; }
    bool drops_queries(bool with_key) const { return port_.loop().now() < drops_until_[with_key && has_key()]; }
    // The cause and the way out, once drops_queries() holds.
    std::string explain_drops(bool with_key) const;

    void port_was_reset() override { drops_until_ = {}; }
    void reconfigured() override;
    void describe(nlohmann::json& port) const override;

private:
    friend class TrustProbe;

    ServedPort& port_;
    bool has_key_ = false;
    std::string key_problem_;
    // Without the key, and with it.
    std::array<Millis, 2> drops_until_{};
};

// Finds out why a table is late. Single queries cost an SA forty times as much, so one that is only slow, overloaded or
// away must not be taken for one that drops tables. Such an SA answers two path queries at once, and ignores a query
// for one NodeRecord between them.
class TrustProbe {
public:
    // `on_drops` is called if SaTrust::drops_queries() turns out to hold.
    TrustProbe(SaTrust& trust, bool with_key, std::function<void()> on_drops);

    // Call it when the table is asked for. Nothing is sent if it comes in the usual time.
    void start();
    void cancel();

private:
    void ask_for_path(const std::function<void()>& then);
    void ask_for_node();

    SaTrust& trust_;
    ServedPort& port_;
    bool with_key_;
    std::function<void()> on_drops_;
    SaCall call_;
    Timer timer_;
};

// The SA key in a file that only the agent's user and group can read. Throws InputError.
std::uint64_t read_sa_key(const std::string& path);

} // namespace sacache
