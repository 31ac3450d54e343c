// CM messages for tests, laid out here once more so that they judge lib/mad instead of sharing its mistakes.
#pragma once

#include "support/hex.hpp"

#include <infiniband/umad_cm.h>

namespace sacache::test {

inline constexpr uint64_t job_service = 0x1234'5678'9abc'def0;

struct CmMessage {
    Bytes bytes = Bytes(256);

    uint64_t get(size_t offset, size_t size) const
    {
        uint64_t value = 0;
        for (size_t i = 0; i < size; ++i)
            value = value << 8 | bytes.at(offset + i);
        return value;
    }

    CmMessage& put(size_t offset, size_t size, uint64_t value)
    {
        for (size_t i = size; i-- > 0; value >>= 8)
            bytes.at(offset + i) = static_cast<uint8_t>(value);
        return *this;
    }

    uint64_t attribute() const { return get(16, 2); }
    uint64_t tid() const { return get(12, 4); }
    uint32_t local_id() const { return get(24, 4); }
    uint32_t remote_id() const { return get(28, 4); }
    uint64_t reject_reason() const { return attribute() == UMAD_CM_ATTR_REJ ? get(34, 2) : 0; }
};

// All have the same TID, as those of processes that know nothing of each other may.
inline CmMessage cm_message(uint16_t attribute, uint32_t local_id, uint32_t remote_id = 0)
{
    return CmMessage()
        .put(0, 4, 0x01'07'02'03)
        .put(12, 4, 0x77)
        .put(16, 2, attribute)
        .put(24, 4, local_id)
        .put(28, 4, remote_id);
}

// The private data starts with a job and a rank, of two bytes each.
inline CmMessage cm_request(uint32_t local_id, unsigned rank, uint16_t attribute = UMAD_CM_ATTR_REQ)
{
    const size_t private_data = attribute == UMAD_CM_ATTR_REQ ? 164 : 40;
    return cm_message(attribute, local_id)
        .put(32, 8, job_service)
        .put(private_data, 2, 0xab)
        .put(private_data + 2, 2, rank);
}

} // namespace sacache::test
