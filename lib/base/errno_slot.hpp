#pragma once

#include <cerrno>
#include <cstdint>

namespace sacache {

// Sets errno without a call into libc. libc's thread-local variables lie at the same distance from every thread's
// pointer.
class ErrnoSlot {
public:
    [[gnu::always_inline]] void clear() const { *reinterpret_cast<int*>(thread_pointer() + offset_) = 0; }

private:
    static std::uintptr_t thread_pointer() { return reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer()); }

    std::uintptr_t offset_ = reinterpret_cast<std::uintptr_t>(&errno) - thread_pointer();
};

} // namespace sacache
