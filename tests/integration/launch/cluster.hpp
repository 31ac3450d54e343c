// Several hosts as launchers see them, in a private network on this one.
#pragma once

#include "support/files.hpp"
#include "support/process.hpp"

#include <list>

namespace sacache::test {

// Its hosts are h1 to h9, at 127.0.0.11 and up. `remote-shell` stands in for ssh: like that, it passes no variable on,
// and reads the file `login` in the home directory. `rank` is programs/rank.c. Make it before any other rig.
class Cluster {
public:
    Cluster();

    std::string home() const { return directory_ / "home"; }
    // Runs a line of shell in the home directory, in an environment that leads the launchers to these hosts.
    Outcome shell(const std::string& line) const;

    // With the nodes h1 and h2. `settings` are more lines for slurm.conf.
    void start_slurm(const std::string& settings = "");

private:
    TempDir directory_;
    std::list<Process> daemons_;
};

void write_script(const std::string& path, const std::string& lines);

} // namespace sacache::test
