#include "table/cache.hpp"

#include "table/files.hpp"

#include <cerrno>

namespace sacache {

bool Cache::open(const char* directory, Guid port)
{
    close();
    directory_ = directory;
    Mapping file = map_trusted(directory, table_file.name(port));
    if (!file)
        return false;
    if (table_.open(std::move(file)) && reload() && settings_.port.guid == port)
        return true;
    close();
    errno = EBADMSG;
    return false;
}

void Cache::close()
{
    table_.close();
    for (Replica& replica : replicas_)
        replica.close();
    settings_.replica_count = 0;
}

bool Cache::reload()
{
    // Writing them takes about as long as one try.
    constexpr int tries = 4;
    for (int tried = 1; !table_.read_settings(settings_, version_); ++tried)
        if (tried == tries) {
            close();
            return false;
        }

    for (std::size_t i = 0; i < replicas_.size(); ++i) {
        Replica& replica = replicas_[i];
        const std::uint64_t id = settings_.replicas[i];
        if (i >= settings_.replica_count)
            replica.close();
        else if (!replica.is_open() || replica.header().id != id)
            replica.open(map_trusted(directory_, replica_name(settings_.port.guid, id)), id);
    }
    return true;
}

Cache::Prepared Cache::prepare(const QueryKey& key) const
{
    Prepared prepared{key.hash_shape(table_.seed())};
    if (!asks_for_one_path(key, settings_.port.lmc))
        return prepared;
    for (const Replica& replica : replicas())
        if (replica.is_open() && replica.header().path_class == PathClass::of(key))
            prepared.replica = &replica;
    return prepared;
}

bool Cache::find(const QueryKey& key, Millis oldest, Answer& answer) const
{
    return find(prepare(key), key, oldest, answer);
}

} // namespace sacache
