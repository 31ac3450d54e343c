// The client's commands for the CM class:
//
//   register                                   from then on it sends with that MAD agent
//   listen SERVICE_ID MASK DATA DATA_MASK      the result, and its text
//   unlisten HANDLE
#include "support/client/commands.hpp"

#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <sacache/cm.h>

namespace sacache::test {
namespace {

std::string register_for_cm(std::istream&)
{
    long methods[16 / sizeof(long)] = {1L << UMAD_METHOD_SEND};
    const int result = umad_register(umad_port(), UMAD_CLASS_CM, 2, 0, methods);
    if (result >= 0)
        use_mad_agent(result);
    return std::to_string(result);
}

std::string listen(std::istream& words)
{
    sacache_cm_filter filter{};
    filter.service_id = std::stoull(next_word<std::string>(words), nullptr, 0);
    filter.service_mask = std::stoull(next_word<std::string>(words), nullptr, 0);
    for (auto* field : {&filter.private_data, &filter.private_mask}) {
        const Bytes bytes = read_all<uint8_t>(words);
        std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof *field), *field);
    }
    const int result = sacache_cm_listen(umad_port(), &filter);
    return std::to_string(result) + " " + sacache_cm_strerror(result);
}

const Commands commands{
    {"register", register_for_cm},
    {"listen", listen},
    {"unlisten",
     [](std::istream& words) { return std::to_string(sacache_cm_unlisten(umad_port(), next_word<int>(words))); }},
};

} // namespace
} // namespace sacache::test
