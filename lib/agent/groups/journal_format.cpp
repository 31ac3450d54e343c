// The journal's format, version 1. The file is a header and then entries, each a 96-byte frame that is written twice.
// Numbers are in the host's byte order, and times are milliseconds of CLOCK_MONOTONIC. Sizes are in brackets.
//
// A frame has a kind (8), a body that is padded with zeros (80), and hash_bytes() of those 88 bytes (8). The hash's
// seed is 0 for the header, and otherwise the boot id plus the version.
//
//   0, header  "sacache journal" and a zero (16), version (4), zero (4), a hash of the boot id (8).
//   1, group   MCMemberRecord (56); the route's P_Key, SL and path bits (4); the JoinStates confirmed, caused by the
//              agent, and asked to be left (1 each); shared (1: 0 no, 1 yes, 2 possibly); since (8); refused (1).
//              It removes the group if the states, `shared` and the time are zero.
//   2, hold    MGID (16), holder (8), since (8), uid (4), the MLID it was told (2), the JoinStates granted and in doubt
//              (1 each). It removes the hold if both states are zero.
//   3, holder  Its id, which is its file's name (8), the last of its notes that was counted (8), pid (4), uid (4),
//              command (55), ended (1). It removes the holder if that has ended.
//
// An entry replaces the last one about the same subject. A journal from an earlier boot is ignored.
//
// One corrupt copy of an entry loses nothing. A torn file loses its last entry, of which nobody had been told. Where
// more is lost, or the version differs, the holders' own files fill the gaps, and a group known only from them counts
// as shared. If a living holder's file is damaged as well, so does every group known at that start.
#include "agent/groups/journal_format.hpp"

#include <fmt/core.h>

namespace sacache {
namespace {

struct JournalHeader {
    char magic[16] = "sacache journal";
    std::uint32_t version = journal_version;
    std::uint32_t unused = 0;
    BootId boot{};
};

struct JournalFrame {
    // Zero for the header; else one more than the index in StateChange.
    std::uint64_t kind = 0;
    std::uint8_t body[80] = {};
    std::uint64_t checksum = 0;

    std::uint64_t sum(std::uint64_t seed) const
    {
        return hash_bytes(bytes_of(*this).first(offsetof(JournalFrame, checksum)), seed);
    }
};
static_assert(2 * sizeof(JournalFrame) == journal_entry_size);

// The header's seed is the same in all versions. An entry's seed ties it to a version and a boot even if the header is
// lost.
constexpr std::uint64_t header_seed = 0;

std::uint64_t entry_seed(BootId boot)
{
    return raw(boot) + journal_version;
}

template <class Body>
void append_frames(std::vector<std::uint8_t>& bytes, std::uint64_t kind, const Body& body, std::uint64_t seed)
{
    JournalFrame frame{kind};
    static_assert(sizeof body <= sizeof frame.body);
    store(frame.body, body);
    frame.checksum = frame.sum(seed);
    for (int copy = 0; copy < 2; ++copy)
        bytes.insert(bytes.end(), bytes_of(frame).begin(), bytes_of(frame).end());
}

void append_change(std::vector<std::uint8_t>& bytes, const StateChange& change, BootId boot)
{
    std::visit([&](const auto& body) { append_frames(bytes, change.index() + 1, body, entry_seed(boot)); }, change);
}

// The valid copy of the entry at the start of `bytes`.
std::optional<JournalFrame> valid_frame(Bytes bytes, std::uint64_t seed, std::size_t& bad_copies)
{
    std::optional<JournalFrame> valid;
    for (const std::size_t at : {std::size_t{0}, sizeof(JournalFrame)}) {
        if (bytes.size() < at + sizeof(JournalFrame))
            break;
        if (const auto frame = load<JournalFrame>(&bytes[at]); frame.checksum == frame.sum(seed))
            valid = frame;
        else
            ++bad_copies;
    }
    return valid;
}

std::optional<StateChange> change_in(const JournalFrame& frame)
{
    if (const auto group = load<GroupState>(frame.body); frame.kind == 1 && group.mgid().is_multicast())
        return group;
    if (const auto hold = load<HoldState>(frame.body); frame.kind == 2 && hold.mgid.is_multicast())
        return hold;
    if (auto holder = load<HolderState>(frame.body); frame.kind == 3) {
        holder.program[sizeof holder.program - 1] = 0;
        return holder;
    }
    return {};
}

} // namespace

std::vector<std::uint8_t> encode_journal(const McastState& state, BootId boot)
{
    std::vector<std::uint8_t> bytes;
    append_frames(bytes, 0, JournalHeader{.boot = boot}, header_seed);
    for (const auto& [id, holder] : state.holders)
        append_change(bytes, holder, boot);
    for (const auto& [mgid, group] : state.groups)
        append_change(bytes, group, boot);
    for (const auto& [key, hold] : state.holds)
        append_change(bytes, hold, boot);
    return bytes;
}

std::vector<std::uint8_t> encode_journal_entry(const StateChange& change, BootId boot)
{
    std::vector<std::uint8_t> bytes;
    append_change(bytes, change, boot);
    return bytes;
}

JournalContents parse_journal(Bytes bytes, BootId boot)
{
    std::size_t bad_copies = 0;
    const auto first = valid_frame(bytes, header_seed, bad_copies);
    if (first) {
        const auto header = load<JournalHeader>(first->body);
        if (header.version != journal_version)
            return {{}, fmt::format("it is of version {}, not {}", header.version, journal_version), true};
        if (header.boot != boot)
            return {};
    }

    JournalContents contents;
    std::size_t lost = 0;
    for (std::size_t at = journal_entry_size; at + sizeof(JournalFrame) <= bytes.size(); at += journal_entry_size) {
        const auto frame = valid_frame(bytes.subspan(at), entry_seed(boot), bad_copies);
        if (const auto change = frame ? change_in(*frame) : std::nullopt)
            contents.state.apply(*change);
        else
            ++lost;
    }

    const bool is_torn = bytes.size() % journal_entry_size != 0;
    // A tear that is no crash's doing may have taken more than the last entry.
    contents.has_gaps = lost > 0 || !first || is_torn;
    if (lost > 0)
        contents.damage = fmt::format("{} of its entries cannot be read", lost);
    else if (!first)
        contents.damage = "it has no header";
    else if (is_torn)
        contents.damage = "its last entry is torn";
    else if (bad_copies > 0)
        contents.damage = "it is corrupt, but each entry has a valid copy";
    return contents;
}

} // namespace sacache
