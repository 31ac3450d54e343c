#include "switch/inbox.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>

namespace sacache {
namespace {

constexpr std::size_t slab_size = 512 << 10;
constexpr std::size_t largest_from_slab = 32 << 10;
constexpr std::size_t most_spare_large_bytes = 8 << 20;

} // namespace

void Inbox::prepare()
{
    if (!slab_)
        slab_ = static_cast<std::uint8_t*>(std::malloc(slab_size));
}

void Inbox::reset()
{
    const auto dispose = [this](Parcel* parcel) { free_parcel(parcel); };
    queue_.clear_and_dispose(dispose);
    spare_.clear_and_dispose(dispose);
    spare_large_.clear_and_dispose(dispose);
    std::free(std::exchange(slab_, nullptr));
    slab_used_ = spare_large_bytes_ = 0;
}

Parcel* Inbox::make_parcel(std::size_t length)
{
    const std::size_t capacity = std::max(mad_size, (length + 63) / 64 * 64);
    for (auto before = spare_large_.before_begin(); capacity > mad_size && std::next(before) != spare_large_.end();
         ++before)
        if (Parcel& parcel = *std::next(before); parcel.capacity >= capacity) {
            spare_large_.erase_after(before);
            spare_large_bytes_ -= parcel.capacity;
            return &parcel;
        }

    const std::size_t size = sizeof(Parcel) + capacity;
    const bool from_slab = slab_ && capacity <= largest_from_slab && slab_used_ + size <= slab_size;
    void* memory = from_slab ? slab_ + std::exchange(slab_used_, slab_used_ + size) : std::malloc(size);
    if (!memory)
        return nullptr;
    auto* parcel = new (memory) Parcel;
    parcel->capacity = capacity;
    return parcel;
}

void Inbox::recycle_large(Parcel& parcel)
{
    if (spare_large_bytes_ + parcel.capacity > most_spare_large_bytes)
        return free_parcel(&parcel);
    spare_large_bytes_ += parcel.capacity;
    spare_large_.push_front(parcel);
}

void Inbox::free_parcel(Parcel* parcel) const
{
    if (!slab_ || reinterpret_cast<std::uintptr_t>(parcel) - reinterpret_cast<std::uintptr_t>(slab_) >= slab_size)
        std::free(parcel);
}

int Inbox::refuse_short_buffer(const Parcel& parcel, void* umad, int& length)
{
    // The kernel hands over the first segment if that fits, and libibumad reads the length from the buffer either way.
    const bool segment_fits = length >= static_cast<int>(mad_size);
    if (segment_fits)
        std::memcpy(umad, &parcel.header, sizeof parcel.header + mad_size);
    length = static_cast<int>(load<ib_user_mad_t>(umad).length - sizeof parcel.header);
    errno = segment_fits ? ENOSPC : EINVAL;
    return -errno;
}

} // namespace sacache
