#pragma once

#include "support/fake/fake_fabric.hpp"

#include <doctest/doctest.h>
#include <sacache/sacache.h>

namespace sacache::test {

// What a call returned, and what it wrote.
struct Returned {
    int result = 0;
    Bytes bytes;

    template <class T>
    T as(size_t index = 0) const
    {
        T value{};
        REQUIRE((index + 1) * sizeof value <= bytes.size());
        std::memcpy(&value, &bytes[index * sizeof value], sizeof value);
        return value;
    }
    std::string text() const { return {bytes.begin(), bytes.end()}; }
};

// The client as a program that uses the C API. Its port is open from the start.
class Remote : public RemoteControl {
public:
    explicit Remote(Command command, sacache_options options = {sizeof options})
        : RemoteControl(std::move(command), build_path("tests/support/client/api-client"))
    {
        REQUIRE(call("open", options).result == 0);
    }

    // Strings go as they are, and anything else as its bytes.
    template <class... Parts>
    static std::string line(const std::string& command, const Parts&... parts)
    {
        return (command + ... + (" " + word(parts)));
    }
    template <class... Parts>
    Returned call(const std::string& command, const Parts&... parts)
    {
        process().write_line(line(command, parts...));
        return next_reply();
    }
    Returned next_reply()
    {
        const std::string reply = process().read_line();
        const size_t space = std::min(reply.find(' '), reply.size() - 1);
        return {std::stoi(reply), from_hex(reply.substr(space + 1))};
    }

    int resolve(const sacache_query& query) { return call("resolve", query).result; }
    sacache_event next_event()
    {
        const Returned returned = call("event", 50'000);
        REQUIRE(returned.result == 0);
        return returned.as<sacache_event>();
    }
    bool has_no_event(int waiting_ms = 0) { return call("event", waiting_ms).result == -ETIME; }
    sacache_counters counters() { return call("counters").as<sacache_counters>(); }

private:
    static std::string word(const std::string& text) { return text; }
    template <class T>
    static std::string word(const T& value)
    {
        return to_hex(bytes_of(value));
    }
    template <class T>
    static std::string word(const std::vector<T>& values)
    {
        return to_hex({reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T)});
    }
};

inline void* context_of(uintptr_t number)
{
    return reinterpret_cast<void*>(number);
}

inline ibv_path_record path_to(int host)
{
    return path_between(rig_host(0), rig_host(host));
}

// Patient enough for a loaded machine.
inline sacache_query query_to(int host, int mode = SACACHE_CACHED)
{
    return {sizeof(sacache_query), SACACHE_PATH_DGID, {.dgid = path_to(host).dgid}, mode, 0, 50'000};
}

inline std::vector<sacache_query> queries_to(int hosts)
{
    std::vector<sacache_query> queries;
    queries.reserve(hosts);
    for (int host = 0; host < hosts; ++host)
        queries.push_back(query_to(host));
    return queries;
}

inline bool is_path_to(const ibv_path_record& path, int host)
{
    return bytes_of(path) == bytes_of(path_to(host));
}

// For a host on which no agent can start.
inline Command without_agent(const Command& command)
{
    return command.with("SACACHE_DIR", "/dev/null/run");
}

} // namespace sacache::test
