#pragma once

namespace sacache {

// Writes one line where SACACHE_LOG says: to that file if it holds a slash, else to standard error.
// Silent if the variable is unset, empty or "0". Keeps errno.
[[gnu::format(printf, 1, 2), gnu::cold]] void trace(const char* format, ...);

} // namespace sacache
