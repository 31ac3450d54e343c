#pragma once

#include <infiniband/acm_prov.h>

namespace sacache::ibacm {

// One line in ibacm's log, at every log level.
inline void log_line(const char* text, const char* cause = nullptr) noexcept
{
    acm_write(0, "sacache: %s%s%s\n", text, cause ? ": " : "", cause ? cause : "");
}

} // namespace sacache::ibacm
