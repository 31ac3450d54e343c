// The journal's bytes, as journal_format.cpp lays them out. Nothing here does I/O.
#pragma once

#include "agent/groups/mcast_state.hpp"

#include <string>
#include <vector>

namespace sacache {

// Raise it when a struct of mcast_state.hpp changes.
inline constexpr std::uint32_t journal_version = 1;
// Of the header and of each entry, both copies together.
inline constexpr std::size_t journal_entry_size = 192;

// Identifies one boot of the host. An earlier boot's holders and times are ignored.
enum class BootId : std::uint64_t {};

std::vector<std::uint8_t> encode_journal(const McastState& state, BootId boot);
std::vector<std::uint8_t> encode_journal_entry(const StateChange& change, BootId boot);

struct JournalContents {
    McastState state;
    // A message for the log. Empty if nothing was wrong.
    std::string damage;
    // Some entry that had been acknowledged may be missing.
    bool has_gaps = false;
};

// Returns the valid entries, whatever the bytes are.
JournalContents parse_journal(Bytes bytes, BootId boot);

} // namespace sacache
