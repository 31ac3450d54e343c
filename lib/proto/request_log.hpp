// How the agent learns of the requests that it does not handle. A client writes them to a ring in the page that it
// hands over with its hello. It never waits: what the agent has not read in time is overwritten.
#pragma once

#include "proto/messages.hpp"
#include "table/shared_words.hpp"

namespace sacache {

struct LogEntry {
    enum class Kind : std::uint8_t {
        // A request is going to the wire. `mad` is the request.
        sent,
        // The response to it is in `mad`, unless there is an `error`.
        ended,
        // Only while the agent traces this user. `mad` is the request.
        hit,
    };
    enum Flag : std::uint8_t {
        // SACACHE_MODE is `observe`.
        observing = 1 << 0,
        // The caller wants the SA's own answer.
        refresh = 1 << 1,
        // The caller has turned the cache off for this request.
        off = 1 << 2,
        // It was meant for the agent, which declined it or was silent.
        given_back = 1 << 3,
        // It was sent in such a way that no answer could be injected.
        unanswerable = 1 << 4,
    };

    // Pairs `sent` with `ended`. Zero if no `ended` will follow.
    std::uint64_t transaction = 0;
    // The time of day, which no time namespace shifts. A hit has the length of its lookup too.
    Nanos time = 0;
    Nanos duration = 0;
    // The caller's own limit on an answer's age.
    Millis max_age = forever;
    // Empty if the request is not addressed to the SA.
    Route route;
    // Of the whole MAD, of which `mad` has the start.
    std::uint32_t length = 0;
    // A positive errno.
    std::uint16_t error = 0;
    std::uint16_t times_sent = 0;
    Kind kind = Kind::sent;
    std::uint8_t flags = 0;
    std::uint16_t unused = 0;
    SaPacket mad{};

    void set_mad(MadView whole)
    {
        length = static_cast<std::uint32_t>(whole.bytes().size());
        std::memcpy(&mad, whole.bytes().data(), std::min(whole.bytes().size(), mad_size));
        // The SM_Key is a secret. That there was one is kept, since it makes the request uncacheable.
        if (load<std::uint64_t>(mad.sm_key) != 0)
            std::memset(mad.sm_key, 0xff, sizeof mad.sm_key);
    }
};

class RequestLog {
public:
    static constexpr std::uint64_t capacity = 1024;

    // Entries are numbered from 1, without gaps.
    void write(std::uint64_t number, const LogEntry& entry)
    {
        Slot& slot = slots_[number % capacity];
        store_relaxed(slot.number, std::uint64_t{0});
        slot.entry.write(entry);
        // Pairs with the first load in read(). If we die before this store, the entry is never read.
        store_relaxed(slot.number, number, __ATOMIC_RELEASE);
    }

    // Reads entry `next` or, if that is overwritten, a later one, and advances `next` past it. False if there is none
    // yet. Nothing in the entry can be trusted.
    bool read(std::uint64_t& next, LogEntry& entry) const
    {
        // The limit is for a writer that is faster than we are.
        for (std::uint64_t tries = 0; tries < capacity; ++tries) {
            const Slot& slot = slots_[next % capacity];
            const std::uint64_t number = load_relaxed(slot.number, __ATOMIC_ACQUIRE);
            if (number < next || (number - next) % capacity != 0)
                return false;
            if (number > next) {
                next = number - capacity + 1;
                continue;
            }
            slot.entry.read(entry);
            if (load_relaxed(slot.number) == next++)
                return true;
        }
        return false;
    }

private:
    struct Slot {
        std::uint64_t number;
        Shared<LogEntry> entry;
    };

    std::array<Slot, capacity> slots_;
};

// A library of version 0.1.0 hands over the Counters alone. Only the part that has been written takes up memory.
struct ClientPage {
    Counters counters;
    alignas(64) RequestLog log;
};

} // namespace sacache
