#pragma once

#include "support/fake/gate.hpp"
#include "support/files.hpp"
#include "support/ibsim/host.hpp"

#include <memory>

namespace sacache::test {

// One host with real, pollable umad fds, RMPP and timeouts, and an SA behind a gate: the fake fabric, or the kernel
// rig's guest. Its first port is host 0 of subnet.hpp. The destructor ends every process that works in its directory.
class Rig {
public:
    virtual ~Rig();
    Rig(const Rig&) = delete;
    Rig& operator=(const Rig&) = delete;

    Gate& gate() { return gate_; }
    virtual void remove_device() = 0;

    const std::string& directory() const { return directory_.path(); }
    // Does not exist until sacache creates it. Its parent does, and holds nothing else.
    std::string run_directory() const { return directory_ / "var/run"; }
    // Until this is called, audits are an hour apart, so that every query at the SA has a client for its cause.
    void configure(const std::string& toml) const { write_file(directory_ / "sacache.toml", toml); }

    // A command to run on this host, without and with the preload.
    Command plain(const Arguments& arguments = {}) const { return cached(arguments, ""); }
    Command cached(const Arguments& arguments = {}, const std::string& preload = sacache_preload()) const;
    // Like plain(), but without a sanitizer's runtime, which crashes bash. What the script runs brings its own.
    Command script(const Arguments& arguments) const { return plain(arguments).with("LD_PRELOAD", library_); }

    // Runs the sacache command to its end.
    Outcome sacache(Arguments arguments) const;
    // Starts an agent by hand and waits until it answers.
    Process& start_agent();
    // However it was started; 0 if there is none.
    pid_t agent_pid() const;

protected:
    // The library goes below libibumad in every process.
    explicit Rig(std::string library, Environment environment = {});

private:
    TempDir directory_;
    std::string library_;
    Environment environment_;
    Gate gate_;
    std::optional<Process> agent_;
};

// The rig of this test program, with 2,048 hosts.
std::unique_ptr<Rig> make_rig();

} // namespace sacache::test
