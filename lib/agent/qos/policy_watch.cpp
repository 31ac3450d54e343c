#include "agent/qos/policy_watch.hpp"

#include "base/text/text_file.hpp"
#include "qos/policy_classes.hpp"

#include <algorithm>
#include <sys/stat.h>

namespace sacache {

bool PolicyWatch::refresh(const std::string& path)
{
    Version version{};
    if (struct stat file; !path.empty())
        version = stat(path.c_str(), &file) != 0 ? Version{errno}
                                                 : Version{static_cast<std::int64_t>(file.st_ino), file.st_size,
                                                           file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    if (path == path_ && version == version_)
        return false;
    path_ = path;
    version_ = version;
    error_.clear();
    if (is_configured())
        read();
    return true;
}

void PolicyWatch::read()
{
    std::string place;
    try {
        const std::string text = read_whole_file(path_, qos::max_policy_size, FileCheck::no_wait);
        place = printable(path_) + ", ";
        const auto [rules, groups] = qos::parse_policy(text);
        qos::narrowed(Equivalence::without_qos(), rules);
        place = "with its earlier versions, which a restart of the agent forgets: " + place;
        equivalence_ = qos::narrowed(equivalence_, rules);
        const std::vector<qos::PortGroup> earlier = port_groups_;
        for (const qos::PortGroup& group : groups)
            if (std::ranges::none_of(earlier, [&](const auto& known) { return known.has_same_ports(group); }))
                port_groups_.push_back(group);
    } catch (const InputError& error) {
        error_ = place + error.what();
    }
}

} // namespace sacache
