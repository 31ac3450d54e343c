#include "umad/real_umad.hpp"

#include "base/lock.hpp"
#include "base/thread_guards.hpp"
#include "base/trace.hpp"

#include <atomic>
#include <dlfcn.h>

namespace sacache {
namespace {

template <class Result, class... Arguments>
Result missing_function(Arguments... /*unused*/)
{
    errno = ENOSYS;
    return static_cast<Result>(-ENOSYS);
}

class SymbolFinder {
public:
    template <class Result, class... Arguments>
    void find(Result (*&function)(Arguments...), const char* name)
    {
        // The next definition may be another preloaded library's, and must get its turn.
        void* found = dlsym(RTLD_NEXT, name);
        if (!found && library())
            found = dlsym(library(), name);
        if (!found)
            trace("cannot find %s in libibumad", name);
        function = found ? reinterpret_cast<Result (*)(Arguments...)>(found) : missing_function<Result, Arguments...>;
    }

private:
    // RTLD_NEXT does not see a library loaded RTLD_LOCAL, nor one that the linker dropped because we define all that
    // the program uses. The handle is never closed.
    void* library()
    {
        if (!library_) {
            library_ = dlopen("libibumad.so.3", RTLD_NOW | RTLD_LOCAL);
            dlerror();
        }
        return library_;
    }

    void* library_ = nullptr;
};

RealUmad find_real_umad()
{
    const ErrnoCancelGuard errno_guard;
    SymbolFinder finder;
    RealUmad umad{};
    finder.find(umad.open_port, "umad_open_port");
    finder.find(umad.close_port, "umad_close_port");
    finder.find(umad.register_agent, "umad_register");
    finder.find(umad.register_oui, "umad_register_oui");
    finder.find(umad.register2, "umad_register2");
    finder.find(umad.unregister, "umad_unregister");
    finder.find(umad.send, "umad_send");
    finder.find(umad.recv, "umad_recv");
    finder.find(umad.poll, "umad_poll");
    finder.find(umad.get_fd, "umad_get_fd");
    finder.find(umad.get_port, "umad_get_port");
    finder.find(umad.release_port, "umad_release_port");
    finder.find(umad.size, "umad_size");
    return umad;
}

constinit RealUmad real_functions{};
constinit std::atomic<bool> real_functions_found{false};
constinit Lock real_functions_lock;

// The search takes the loader's lock, so it runs outside ours: a library's constructor may be calling us too.
[[gnu::cold]] void fill_real_functions()
{
    const RealUmad found = find_real_umad();
    const LockGuard held(real_functions_lock);
    if (!real_functions_found.load(std::memory_order_relaxed))
        real_functions = found;
    // Pairs with the acquire in real().
    real_functions_found.store(true, std::memory_order_release);
}

} // namespace

const RealUmad& real()
{
    if (!real_functions_found.load(std::memory_order_acquire)) [[unlikely]]
        fill_real_functions();
    return real_functions;
}

std::optional<PortState> read_port_state(const char* device, int number)
{
    umad_port_t port{};
    if (real().get_port(device, number, &port) != 0)
        return {};
    const auto state = PortState::from(port);
    real().release_port(&port);
    return state;
}

} // namespace sacache
