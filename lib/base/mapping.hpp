#pragma once

#include "base/bytes.hpp"

#include <sys/mman.h>
#include <utility>

namespace sacache {

// Owns a shared mapping of a file. Empty, with the cause in errno, if mapping failed.
class Mapping {
public:
    Mapping() = default;
    Mapping(int fd, std::size_t size, int protection)
    {
        if (void* start = mmap(nullptr, size, protection, MAP_SHARED, fd, 0); start != MAP_FAILED) {
            start_ = static_cast<std::uint8_t*>(start);
            size_ = size;
        }
    }
    Mapping(Mapping&& other) noexcept { *this = std::move(other); }
    Mapping& operator=(Mapping&& other) noexcept
    {
        std::swap(start_, other.start_);
        std::swap(size_, other.size_);
        return *this;
    }
    ~Mapping()
    {
        if (start_)
            munmap(start_, size_);
    }

    explicit operator bool() const { return start_ != nullptr; }
    Bytes bytes() const { return {start_, size_}; }

    template <class T>
    T* at(std::size_t offset = 0) const
    {
        return reinterpret_cast<T*>(start_ + offset);
    }

private:
    std::uint8_t* start_ = nullptr;
    std::size_t size_ = 0;
};

} // namespace sacache
