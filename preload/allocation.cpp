// The library's own, hidden operator new and delete. The standard ones are built on exceptions, which would bring the
// unwinder with them, and a program's own may not be ready or may call back into us. Client code uses only
// the forms that cannot throw.
#include <cstdlib>
#include <new>

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept
{
    return std::malloc(size);
}

void* operator new(std::size_t size, std::align_val_t alignment, const std::nothrow_t& /*tag*/) noexcept
{
    return std::aligned_alloc(static_cast<std::size_t>(alignment), size);
}

void operator delete(void* memory) noexcept
{
    std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept
{
    std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept
{
    std::free(memory);
}

const std::nothrow_t std::nothrow{};
