// What a hit is compared with. Each returns a function that times one batch, in nanoseconds a lookup.
#pragma once

#include <functional>

namespace sacache::test {

using Batch = std::function<double()>;

// The least that any shared table must do: with the slot known, copy a MAD under a sequence lock.
Batch floor_lookups(int paths);

// Intel's shared-memory SA cache, asked by GID. Only one may exist at a time.
Batch opasadb_lookups(int paths);

} // namespace sacache::test
