#pragma once

namespace sacache {

// The definition of a function that we interpose and have to call on: that of the next library in the search order,
// or else that of `library`, which is loaded if need be. Null if there is none. It takes the loader's lock.
void* find_next_symbol(const char* name, const char* library);

} // namespace sacache
