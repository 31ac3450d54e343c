#include "switch/receive_queue.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace sacache {
namespace {

constexpr std::size_t slab_size = 512 << 10;
constexpr std::size_t max_from_slab = 32 << 10;
constexpr std::size_t max_spare_large_bytes = 8 << 20;

} // namespace

void ReceiveQueue::prepare()
{
    if (!slab_)
        slab_ = static_cast<std::uint8_t*>(std::malloc(slab_size));
}

void ReceiveQueue::reset()
{
    const auto dispose = [this](MadBuffer* buffer) { free_buffer(buffer); };
    has_hit_ = false;
    queue_.clear_and_dispose(dispose);
    spare_.clear_and_dispose(dispose);
    spare_large_.clear_and_dispose(dispose);
    std::free(std::exchange(slab_, nullptr));
    slab_used_ = spare_large_bytes_ = 0;
}

MadBuffer* ReceiveQueue::make_buffer(std::size_t length)
{
    const std::size_t capacity = std::max(mad_size, (length + 63) / 64 * 64);
    for (auto before = spare_large_.before_begin(); capacity > mad_size && std::next(before) != spare_large_.end();
         ++before)
        if (MadBuffer& buffer = *std::next(before); buffer.capacity >= capacity) {
            spare_large_.erase_after(before);
            spare_large_bytes_ -= buffer.capacity;
            return &buffer;
        }

    const std::size_t size = sizeof(MadBuffer) + capacity;
    const bool from_slab = slab_ && capacity <= max_from_slab && slab_used_ + size <= slab_size;
    void* memory = from_slab ? slab_ + std::exchange(slab_used_, slab_used_ + size) : std::malloc(size);
    if (!memory)
        return nullptr;
    auto* buffer = new (memory) MadBuffer;
    buffer->capacity = capacity;
    return buffer;
}

void ReceiveQueue::recycle_large(MadBuffer& buffer)
{
    if (spare_large_bytes_ + buffer.capacity > max_spare_large_bytes)
        return free_buffer(&buffer);
    spare_large_bytes_ += buffer.capacity;
    spare_large_.push_front(buffer);
}

void ReceiveQueue::free_buffer(MadBuffer* buffer) const
{
    if (!slab_ || reinterpret_cast<std::uintptr_t>(buffer) - reinterpret_cast<std::uintptr_t>(slab_) >= slab_size)
        std::free(buffer);
}

[[gnu::noinline]] bool ReceiveQueue::push_hit_in_buffer(const PathResponse::Hit& hit)
{
    MadBuffer* buffer = reserve(hit_response_.length());
    if (!buffer)
        return false;
    hit_response_.write(hit, &buffer->header);
    buffer->filled = sa_header_size + sizeof(RecordWords);
    push(*buffer);
    return true;
}

[[gnu::noinline]] int ReceiveQueue::take_or_refuse_hit(void* umad, int& length)
{
    if (has_hit_for(length)) {
        errno = 0;
        return take_hit(umad, length);
    }
    std::uint8_t queued[sizeof(ib_user_mad_t) + mad_size] = {};
    hit_response_.write(hit_, queued);
    return refuse_short_buffer(queued, umad, length);
}

int ReceiveQueue::refuse_short_buffer(const void* queued, void* umad, int& length)
{
    // The kernel hands over the first segment if that fits, and libibumad reads the length from the buffer either way.
    const bool segment_fits = length >= static_cast<int>(mad_size);
    if (segment_fits)
        std::memcpy(umad, queued, sizeof(ib_user_mad_t) + mad_size);
    length = static_cast<int>(load<ib_user_mad_t>(umad).length - sizeof(ib_user_mad_t));
    errno = segment_fits ? ENOSPC : EINVAL;
    return -errno;
}

} // namespace sacache
