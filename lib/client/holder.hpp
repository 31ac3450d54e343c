#pragma once

#include "proto/hold_file.hpp"
#include "proto/run_directory.hpp"

namespace sacache {

// A process as the holder of groups on one port: its notes, and the file that publishes them.
// Its file needs no descriptor, which the program might close. Untouched mappings keep its locks until the
// process execs or ends; so a Holder is never destroyed. Its owner serialises the calls.
class Holder {
public:
    struct Entry {
        HoldNote note;
        // By JoinState bit: the last join, and the last leave. They tell which answers still matter.
        std::array<Serial, JoinState::bit_count> joined_at{};
        std::array<Serial, JoinState::bit_count> left_at{};
    };

    Holder(const RunDirectory& directory, Guid port);
    Holder(const Holder&) = delete;
    Holder& operator=(const Holder&) = delete;

    HolderId id() const { return id_; }
    Guid port() const { return port_; }
    Serial next_serial() { return ++serial_; }

    // False in a forked child, which keeps the holds alive but may not change them.
    bool is_ours() const { return writer_ == getpid(); }
    // Succeeds once the process that it was inherited from has ended.
    bool take_over();

    // Null if there is none, or no room for one. An entry lasts until the next is added.
    Entry* find(const Gid& mgid);
    Entry* find_or_add(const Gid& mgid);

    // Writes an entry to the file, which is made anew if it has gone. If that fails, it pins the group instead.
    void publish(const Entry& entry);
    // The same, for a change made without the agent.
    void stamp_and_publish(Entry& entry);
    // An agent has answered that request, and so has read all that was stamped before it.
    void acknowledge(Serial serial) { acknowledged_ = std::max(acknowledged_, serial); }
    bool is_acknowledged(const HoldNote& note) const { return note.stamp <= acknowledged_; }

    Holder* next = nullptr;

private:
    std::span<Entry> entries() { return {entries_, count_}; }
    Entry* append();
    Fd open_directory() const;
    Fd open_file();
    Fd create_file(int directory);
    bool become_writer(int directory);
    bool write(std::size_t index);
    void pin(const Entry& entry) const;

    RunDirectory run_directory_;
    Guid port_;
    HolderId id_;
    pid_t writer_ = getpid();
    FileId file_;
    // Otherwise the next write is of everything.
    bool file_is_current_ = false;
    // The stamp in the file's header.
    Serial written_stamp_ = 0;
    // The run directory, once a write has failed.
    GuardedFd pins_;
    Serial serial_ = 0;
    Serial stamp_ = 0;
    Serial acknowledged_ = 0;
    Entry* entries_ = nullptr;
    std::size_t count_ = 0;
    std::size_t capacity_ = 0;
};

} // namespace sacache
