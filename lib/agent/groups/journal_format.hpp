// The journal's bytes, as docs/multicast.md describes them. Nothing here does I/O.
#pragma once

#include "agent/groups/mcast_state.hpp"

#include <string>
#include <vector>

namespace sacache {

// Raise it when a struct of facts.hpp changes.
inline constexpr std::uint32_t journal_version = 1;
// Of the header and of each entry, both copies together.
inline constexpr std::size_t journal_entry_size = 192;

// Tells one boot of the host from another, whose holders and clock mean nothing now.
enum class BootId : std::uint64_t {};

std::vector<std::uint8_t> encode_journal(const McastState& facts, BootId boot);
std::vector<std::uint8_t> encode_journal_entry(const StateChange& fact, BootId boot);

struct JournalContents {
    McastState facts;
    // For people. Empty if nothing was wrong.
    std::string damage;
    // Some entry that had been acknowledged may be missing.
    bool has_gaps = false;
};

// Takes what is sound from any bytes.
JournalContents parse_journal(Bytes bytes, BootId boot);

} // namespace sacache
