#pragma once

#include "qos/policy_file.hpp"

#include <string>

namespace sacache {

// Follows the file that `qos_policy` names. OpenSM takes up an edit at some later sweep and tells nobody, so whatever
// one version has told apart stays apart.
class PolicyWatch {
public:
    // Reads the file if its name, size or time has changed, and returns whether it did. An empty `path` is no policy.
    bool refresh(const std::string& path);

    bool is_configured() const { return !path_.empty(); }
    // Why the file cannot be used, with its name and the line. Empty if it can.
    const std::string& error() const { return error_; }
    const Equivalence& equivalence() const { return equivalence_; }
    const std::vector<qos::PortGroup>& port_groups() const { return port_groups_; }

private:
    // The inode, size and time of change; or errno.
    using Version = std::array<std::int64_t, 4>;

    void read();

    std::string path_;
    Version version_{};
    std::string error_;
    Equivalence equivalence_ = Equivalence::without_qos();
    std::vector<qos::PortGroup> port_groups_;
};

} // namespace sacache
