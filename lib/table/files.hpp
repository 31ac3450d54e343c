// The names of a port's files in the run directory, and how a reader maps one.
#pragma once

#include "base/fd.hpp"
#include "base/mapping.hpp"
#include "mad/types.hpp"

#include <optional>

namespace sacache {

struct FileName {
    char text[64];
};

// A kind of file that each port has one of, named PREFIX-GUID.
struct PortFile {
    char prefix[8];

    FileName name(Guid port) const;
    // Empty unless `file` is the name of one of this kind.
    std::optional<Guid> port_of(const char* file) const;
};

inline constexpr PortFile table_file{"table"};
inline constexpr PortFile journal_file{"journal"};
inline constexpr PortFile plugin_list_file{"plugins"};
inline constexpr PortFile holds_directory{"holds"};

FileName replica_name(Guid port, std::uint64_t id);

// Empty, with the cause in errno, unless it is a regular file that only root or we can have written.
Fd open_trusted(const char* directory, const FileName& name, struct stat& status);

// The same, mapped read-only. `Map` is Mapping in clients, and MappedFile where exceptions are allowed.
template <class Map>
Map map_trusted(const char* directory, const FileName& name)
{
    struct stat status;
    const Fd file = open_trusted(directory, name, status);
    return file ? Map(file.get(), status.st_size, PROT_READ) : Map();
}

} // namespace sacache
