// Adds the preload to a rank's environment on the rank's own host, after the launcher and the login shell have had
// their say. `sacache run` names this module in the ranks' LD_AUDIT, so the loader runs it before anything else, and
// only warns on a host that lacks it. It then starts the program again with the new environment.
#include "client/rank_setup.hpp"
#include "base/fd.hpp"
#include "client/preloading.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <link.h>
#include <sys/auxv.h>

namespace sacache {
namespace {

bool set_variable(const char* name, const Malloced<char>& value)
{
    return value && (!value[0] || setenv(name, value.get(), 1) == 0);
}

// False if it is not there, since starting again could then go on for ever.
bool remove_from_audit_list()
{
    char* list = std::getenv("LD_AUDIT");
    char* end = list ? std::strstr(list, rank_setup_module) : nullptr;
    if (!end)
        return false;
    char* colon = static_cast<char*>(memrchr(list, ':', end - list));
    end += std::strlen(rank_setup_module);
    end += !colon && *end == ':';
    std::memmove(colon ? colon : list, end, std::strlen(end) + 1);
    return *list || unsetenv("LD_AUDIT") == 0;
}

// Open MPI hands the ranks the lists by which it passed our variables on. Ours are at the end, after a delimiter.
void restore_openmpi_lists()
{
    unsetenv(openmpi_tune_list);
    if (char* list = std::getenv(openmpi_env_list))
        if (char* ours = std::strstr(list, "LD_AUDIT="); ours && std::strstr(ours, rank_setup_module))
            ours[ours == list ? 0 : -1] = 0;
}

// Those that `file` was started with. For a script, the kernel has put the interpreter's before them.
char** original_arguments(const char* file, char** arguments)
{
    if (FileId::of(AT_FDCWD, file) == FileId::of(AT_FDCWD, "/proc/self/exe"))
        return arguments;
    for (char** each = arguments + 1; *each; ++each)
        if (std::strcmp(*each, file) == 0)
            return each;
    return nullptr;
}

// Returns only if it fails, with the cause.
const char* restart_with_preload(char** arguments)
{
    const auto* file = reinterpret_cast<const char*>(getauxval(AT_EXECFN)); // NOLINT(performance-no-int-to-ptr)
    // The loader has taken its own options out of the arguments if it was run as a program.
    if (!file || getauxval(AT_BASE) == 0 || !(arguments = original_arguments(file, arguments)))
        return "it was not started in the usual way";
    static Preloading preloading;
    if (preloading.find("../..") != 0)
        return "libsacache-preload.so is missing";
    if (!set_variable("LD_PRELOAD", preloading.preload(std::getenv("LD_PRELOAD"))) ||
        !set_variable("LD_LIBRARY_PATH", preloading.library_path(std::getenv("LD_LIBRARY_PATH"))))
        return "memory is short";
    execv(file, arguments);
    return "it cannot be started again";
}

// glibc gives constructors the arguments of main.
[[gnu::constructor]] void set_up_rank(int count, char** arguments)
{
    if (count == 0 || !remove_from_audit_list())
        return;
    restore_openmpi_lists();
    dprintf(STDERR_FILENO, "sacache: %s runs without the cache: %s\n", arguments[0], restart_with_preload(arguments));
}

} // namespace
} // namespace sacache

// The loader demands this of an audit module. It uses no other call of the interface, so any version will do.
extern "C" [[gnu::visibility("default")]] unsigned la_version(unsigned version)
{
    return version;
}
