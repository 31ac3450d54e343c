#include "agent/plugins/plugin_list.hpp"

#include "agent/core/log.hpp"
#include "base/text/text.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace sacache {

PluginList::PluginList(ServedPort& port) : port_(port)
{
    reconfigured();
}

void PluginList::reconfigured()
{
    for (const std::string& plugin : port_.config().plugins)
        if (plugin.starts_with('/') && access(plugin.c_str(), R_OK) != 0)
            log_warning("plug-in {}: {}; programs will skip it", printable(plugin), std::strerror(errno));
    publish();
}

void PluginList::tick()
{
    if (file_ && (!file_->is_intact() || file_access_ != port_.file_access()))
        publish();
}

void PluginList::describe(nlohmann::json& port) const
{
    port["plugins"] = port_.config().plugins;
}

void PluginList::publish()
{
    const FileName name = plugin_list_file.name(port_.state().guid);
    const std::string list = fmt::format("{}", fmt::join(port_.config().plugins, ":"));
    file_access_ = port_.file_access();
    file_.reset();
    try {
        if (!list.empty()) {
            file_.emplace(file_access_, name, list.size());
            list.copy(file_->at<char>(), list.size());
            return file_->publish();
        }
    } catch (const std::system_error& error) {
        log_warning("{}", error.what());
        file_.reset();
    }
    unlinkat(file_access_.directory, name.text, 0);
}

} // namespace sacache
