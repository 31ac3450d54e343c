// What the agent reads back from disk. The checksums would stop almost any input, so each is also tried behind them.
#include "agent/groups/journal_format.hpp"
#include "agent/snapshot/saved_class.hpp"
#include "fuzz/target.hpp"
#include "integration/warm/snapshot_fixture.hpp"

#include <boost/crc.hpp>

namespace sacache::fuzz {
namespace {

void read_snapshot(Bytes input)
{
    std::string file(text_of(input));
    if (file.size() >= sizeof(std::uint32_t)) {
        boost::crc_32_type crc;
        crc.process_bytes(file.data(), file.size() - sizeof(std::uint32_t));
        store(&file[file.size() - sizeof(std::uint32_t)], htobe32(crc.checksum()));
    }
    std::vector<PortSnapshot> snapshots;
    try {
        for (const auto& [port, section] : decode_snapshot(file))
            snapshots.push_back(decode_section(port, section));
    } catch (const BadSnapshot&) {
        return;
    }
    for (const PortSnapshot& snapshot : snapshots) {
        const std::string written = encode_section(snapshot);
        expect(encode_section(decode_section({}, written)) == written, "what is read can be written and read again");
        expect(BootTimestamp{1, 1}.since(snapshot.saved_at).value_or(0) >= 0, "no snapshot is from the future");
        for (const SavedClass& saved : SavedClass::all_in(snapshot, Equivalence::without_qos())) {
            expect(saved.sample(input.size()).first.is_path(), "a sample is a path query");
            expect(saved.targets(snapshot.port.lmc).size() <= saved.paths().size(), "each target has a path");
            expect(!CurrentPaths({}, 0, snapshot.port.lmc).confirms(saved), "no current paths confirm nothing");
        }
    }
}

std::vector<Input> snapshot_seeds()
{
    return {input_of(test::snapshot_of_version_1())};
}

constexpr BootId fuzzed_boot{1};

void check_journal(Bytes file)
{
    const JournalContents read = parse_journal(file, fuzzed_boot);
    const Input written = encode_journal(read.state, fuzzed_boot);
    const JournalContents again = parse_journal(written, fuzzed_boot);
    expect(again.damage.empty() && encode_journal(again.state, fuzzed_boot) == written,
           "what is read can be written and read again");
    for (const auto& [id, holder] : read.state.holders)
        expect(std::strlen(holder.program) < sizeof holder.program, "a program's name ends");
}

void read_any_journal(Bytes input)
{
    check_journal(input);
    Input checksummed = encode_journal({}, fuzzed_boot);
    while (!input.empty()) {
        const auto kind = take<std::uint64_t>(input) % 3;
        const StateChange change = kind == 1   ? StateChange(take<GroupState>(input))
                                   : kind == 2 ? StateChange(take<HoldState>(input))
                                               : StateChange(take<HolderState>(input));
        std::ranges::copy(encode_journal_entry(change, fuzzed_boot), std::back_inserter(checksummed));
    }
    check_journal(checksummed);
}

const Member fuzzed_member = Member::of(Gid::of(0xff12'0000'0000'0000, Guid{1}), {}, JoinState(1));

std::vector<Input> journal_seeds()
{
    McastState state;
    state.apply(GroupState{.record = fuzzed_member, .joined = JoinState(1)});
    state.apply(HoldState{.mgid = fuzzed_member.mgid(), .holder = HolderId{1}, .state = JoinState(1)});
    state.apply(HolderState{.id = HolderId{1}, .program = "fuzz"});
    return {encode_journal(state, fuzzed_boot)};
}

void read_hold_file(Bytes input)
{
    const int file = file_with(input);
    const bool has_header = read_hold_header(file).has_value();
    expect(!has_header || input.size() >= sizeof(Checksummed<HoldHeader>), "a header is whole");
    std::size_t notes = 0;
    const bool is_whole = read_hold_notes(file, [&](const HoldNote& note) {
        ++notes;
        expect(text_of(input).find(text_of(bytes_of(note))) != std::string_view::npos, "a note is in the file");
    });
    expect(!is_whole || std::ssize(input) == offset_of_note(notes), "a file is whole only if no note is lost");
}

std::vector<Input> hold_file_seeds()
{
    const Checksummed<HoldHeader> header{{1, 1, "fuzz"}};
    const Checksummed<HoldNote> note{{fuzzed_member, JoinState(1)}};
    std::vector<Input> seeds{joined({bytes_of(header), bytes_of(note)})};
    // Around the size of the reader's batch.
    while (seeds.size() < 17)
        seeds.push_back(joined({seeds.back(), bytes_of(note)}));
    return seeds;
}

const Target snapshot_target("snapshot", read_snapshot, snapshot_seeds);
const Target journal_target("journal", read_any_journal, journal_seeds);
const Target holds_target("holds", read_hold_file, hold_file_seeds);

} // namespace
} // namespace sacache::fuzz
