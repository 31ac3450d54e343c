#include "umad/real_umad.hpp"

#include "base/lock.hpp"
#include "base/next_symbol.hpp"
#include "base/thread_guards.hpp"
#include "base/trace.hpp"

#include <atomic>
#include <cerrno>

namespace sacache {
namespace {

template <class Result, class... Arguments>
Result missing_function(Arguments... /*unused*/)
{
    errno = ENOSYS;
    return static_cast<Result>(-ENOSYS);
}

template <class Result, class... Arguments>
void find_function(Result (*&function)(Arguments...), const char* name)
{
    void* found = find_next_symbol(name, "libibumad.so.3");
    if (!found)
        trace("cannot find %s in libibumad", name);
    function = found ? reinterpret_cast<Result (*)(Arguments...)>(found) : missing_function<Result, Arguments...>;
}

RealUmad find_real_umad()
{
    const ErrnoCancelGuard errno_guard;
    RealUmad umad{};
    find_function(umad.open_port, "umad_open_port");
    find_function(umad.close_port, "umad_close_port");
    find_function(umad.register_agent, "umad_register");
    find_function(umad.register_oui, "umad_register_oui");
    find_function(umad.register2, "umad_register2");
    find_function(umad.unregister, "umad_unregister");
    find_function(umad.send, "umad_send");
    find_function(umad.recv, "umad_recv");
    find_function(umad.poll, "umad_poll");
    find_function(umad.get_fd, "umad_get_fd");
    find_function(umad.get_port, "umad_get_port");
    find_function(umad.release_port, "umad_release_port");
    find_function(umad.size, "umad_size");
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

} // namespace sacache
