#include "switch/plugins/loader.hpp"

#include "base/thread_guards.hpp"
#include "base/trace.hpp"
#include "base/trust.hpp"
#include "client/installation.hpp"
#include "switch/plugins/external_plugin.hpp"
#include "table/files.hpp"

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>

// Null, unless the program is linked to a plug-in.
#pragma weak sacache_plugin

namespace sacache {
namespace {

// Nobody but root and us can have written the file, or can put another in its place. `path` has no links.
bool is_trusted_path(char* path)
{
    struct stat file;
    bool trusted = stat(path, &file) == 0 && S_ISREG(file.st_mode) && is_trusted_file(file);
    for (char* slash = path; trusted && (slash = std::strchr(slash, '/')); ++slash) {
        const char following = std::exchange(slash[1], 0);
        trusted = stat(path, &file) == 0 &&
                  (is_trusted_file(file) || (is_trusted_user(file.st_uid) && (file.st_mode & S_ISVTX)));
        slash[1] = following;
    }
    return trusted;
}

// Fills a buffer of PATH_MAX bytes. Returns what is wrong, or null.
const char* locate_plugin(const char* name, char* path)
{
    char installed[PATH_MAX];
    if (*name != '/') {
        if (std::strchr(name, '/'))
            return "it is neither a name nor an absolute path";
        if (!find_own_directory(installed))
            return "sacache's library directory is unknown";
        const std::size_t used = std::strlen(installed);
        const std::size_t room = sizeof installed - used;
        if (std::snprintf(installed + used, room, "/sacache/%s.so", name) >= static_cast<int>(room))
            return "its name is too long";
    }
    if (!realpath(*name == '/' ? name : installed, path))
        return std::strerror(errno);
    return is_trusted_path(path) ? nullptr : "it must be a file that only root or this user can change or replace";
}

bool is_usable(const struct sacache_plugin& plugin, const char* name)
{
    if (plugin.version != SACACHE_PLUGIN_VERSION)
        trace("skipping plug-in %s: it is of version %u, not %d", name, plugin.version, SACACHE_PLUGIN_VERSION);
    else if (plugin.size < offsetof(struct sacache_plugin, before_register) || !plugin.name || plugin.mgmt_class == 0)
        trace("skipping plug-in %s: its size, name or class is not set", name);
    else
        return true;
    return false;
}

const struct sacache_plugin* load_plugin(const char* name)
{
    char path[PATH_MAX];
    if (const char* problem = locate_plugin(name, path)) {
        trace("skipping plug-in %s: %s", name, problem);
        return nullptr;
    }
    // It is never closed: its threads and exit handlers may outlive any port.
    void* object = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const auto* plugin = static_cast<const struct sacache_plugin*>(object ? dlsym(object, "sacache_plugin") : nullptr);
    if (!plugin) {
        const char* problem = dlerror();
        trace("skipping plug-in %s: %s", name, problem ? problem : "its sacache_plugin is null");
    }
    return plugin;
}

// In order, and each once, however often it is named.
class LoadedPlugins {
public:
    // Of names with colons between them.
    void add_list(const char* list, std::size_t size)
    {
        for (const char* end = list + size; list < end;) {
            const char* colon = std::find(list, end, ':');
            char name[PATH_MAX];
            if (std::snprintf(name, sizeof name, "%.*s", static_cast<int>(colon - list), list) > 0)
                add(load_plugin(name), name);
            list = colon + 1;
        }
    }

    std::span<const struct sacache_plugin* const> all() const { return {plugins_.data(), count_}; }

    void add(const struct sacache_plugin* plugin, const char* name)
    {
        if (!plugin || std::ranges::count(all(), plugin) > 0 || !is_usable(*plugin, name))
            return;
        if (count_ == plugins_.size())
            return trace("skipping plug-in %s: there are more than %zu", name, plugins_.size());
        plugins_[count_++] = plugin;
    }

private:
    std::array<const struct sacache_plugin*, 16> plugins_{};
    std::size_t count_ = 0;
};

} // namespace

void attach_external_plugins(Port& port)
{
    const ErrnoCancelGuard errno_guard;
    // The program has not been told the port's id yet, so nothing changes these.
    const PortState& state = port.client().port();
    const RunDirectory& directory = port.client().directory();

    LoadedPlugins loaded;
    if (const auto list = map_trusted<Mapping>(directory.path(), plugin_list_file.name(state.guid));
        list && directory.open())
        loaded.add_list(list.at<const char>(), list.bytes().size());
    if (const char* list = secure_getenv("SACACHE_PLUGINS"))
        loaded.add_list(list, std::strlen(list));
    loaded.add(&::sacache_plugin, "of the program");

    for (std::size_t i = loaded.all().size(); i-- > 0;)
        if (Plugin* plugin = ExternalPlugin::attach_to(port, state, *loaded.all()[i])) {
            const LockGuard held(port.lock());
            port.attach_first(*plugin);
        }
}

} // namespace sacache
