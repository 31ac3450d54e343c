// The names of a port's files in the run directory, and how a reader maps one.
#pragma once

#include "base/mapping.hpp"
#include "mad/types.hpp"

#include <optional>

namespace sacache {

struct FileName {
    char text[64];
};

FileName table_name(Guid port);
FileName replica_name(Guid port, std::uint64_t id);
FileName plugin_list_name(Guid port);

// Empty unless `name` is that of a table.
std::optional<Guid> port_of_table(const char* name);

// Empty, with the cause in errno, unless it is a regular file that only root or we can have written.
Mapping map_trusted(const char* directory, const FileName& name);

} // namespace sacache
