#include "agent/groups/journal.hpp"
#include "fake_io.hpp"
#include "support/files.hpp"

#include <bit>
#include <doctest/doctest.h>
#include <filesystem>

namespace sacache::test {
namespace {

constexpr BootId some_boot{7};
constexpr Guid some_port{0x100001};

HoldState some_hold(unsigned holder, unsigned state = 1)
{
    return {.mgid = model_mgid(1), .holder = HolderId{holder}, .state = JoinState(state)};
}

McastState some_state()
{
    McastState state;
    state.apply(HolderState{.id = HolderId{1}, .pid = 42, .program = "solver"});
    state.apply(GroupState{.record = model_join(model_mgid(1)).member, .ours = JoinState(1), .since = 5});
    state.apply(some_hold(1));
    return state;
}

struct JournalFixture {
    McastState on_disk() const { return read_journal(directory.get(), some_port).state; }

    TempDir scratch;
    Fd directory{open(scratch.path().c_str(), O_RDONLY | O_DIRECTORY)};
    FileAccess file_access{directory.get()};
    Journal journal{file_access, some_port, some_state()};
    std::string path = scratch / journal_file.name(some_port).text;
};

} // namespace

// The file is from a little-endian host, and must never be written again.
TEST_CASE("a journal of version 1 opens whole" * doctest::skip(std::endian::native != std::endian::little))
{
    const std::string file = read_file(source_path("tests/unit/groups/journal-1.bin"));
    const JournalContents contents = parse_journal(std::vector<std::uint8_t>(file.begin(), file.end()), some_boot);
    CHECK(contents.damage == "");
    CHECK(encode_journal(contents.state, some_boot) == encode_journal(some_state(), some_boot));
}

TEST_CASE("a journal past the limit of its size is refused unread")
{
    const JournalFixture fixture;
    REQUIRE(truncate(fixture.path.c_str(), (1 << 30) + 1) == 0);
    CHECK(contains(read_journal(fixture.directory.get(), some_port).damage, "larger than the limit of 1024 MiB"));
}

TEST_CASE("a journal with any one byte changed is reported, and loses nothing")
{
    const auto valid = encode_journal(some_state(), some_boot);
    CHECK(parse_journal(valid, some_boot).damage == "");
    for (std::size_t at = 0; at < valid.size(); ++at) {
        CAPTURE(at);
        auto bytes = valid;
        bytes[at] ^= 0x55;
        const JournalContents contents = parse_journal(bytes, some_boot);
        REQUIRE(contents.damage != "");
        REQUIRE_FALSE(contents.has_gaps);
        REQUIRE(encode_journal(contents.state, some_boot) == valid);
    }
}

TEST_CASE("a journal that is torn anywhere in its last entry is reported, and loses at most that entry")
{
    const auto valid = encode_journal(some_state(), some_boot);
    for (std::size_t cut = 1; cut < journal_entry_size; ++cut) {
        CAPTURE(cut);
        const JournalContents contents = parse_journal(sacache::Bytes(valid).first(valid.size() - cut), some_boot);
        REQUIRE(contents.damage == "its last entry is torn");
        REQUIRE(contents.state.size() == (cut <= journal_entry_size / 2 ? 3 : 2));
    }
}

TEST_CASE("a journal's entries are read past one that is lost, and without the header")
{
    auto bytes = encode_journal(some_state(), some_boot);
    std::fill_n(bytes.begin(), 2 * journal_entry_size, 0xee);
    const JournalContents contents = parse_journal(bytes, some_boot);
    CHECK(contents.has_gaps);
    CHECK(contents.state.holders.empty());
    CHECK(contents.state.size() == 2);
}

TEST_CASE("a journal from before the host's last boot says nothing")
{
    const JournalContents contents = parse_journal(encode_journal(some_state(), some_boot), BootId{8});
    CHECK(contents.state.size() == 0);
    CHECK(contents.damage == "");
}

TEST_CASE("a journal of another version is reported, and not read")
{
    auto bytes = encode_journal(some_state(), some_boot);
    // The offsets that journal_format.cpp describes.
    store(&bytes[24], std::uint32_t{journal_version + 1});
    store(&bytes[88], hash_bytes(sacache::Bytes(bytes).first(88), 0));
    std::copy_n(bytes.begin(), 96, bytes.begin() + 96);
    const JournalContents contents = parse_journal(bytes, some_boot);
    CHECK(contents.damage == "it is of version 2, not 1");
    CHECK(contents.has_gaps);
    CHECK(contents.state.size() == 0);
}

TEST_CASE_FIXTURE(JournalFixture, "the journal does not grow with joins that have been left")
{
    for (unsigned holder = 2; holder < 2'000; ++holder) {
        journal.record(some_hold(holder));
        journal.record(some_hold(holder, 0));
    }
    journal.record(some_hold(2));
    CHECK(std::filesystem::file_size(path) < 600 * journal_entry_size);
    CHECK(on_disk().size() == 4);
}

TEST_CASE_FIXTURE(JournalFixture, "a journal that is removed or cut short is written again")
{
    std::filesystem::remove(path);
    journal.maintain();
    CHECK(on_disk().size() == 3);
    std::filesystem::resize_file(path, 100);
    journal.record(some_hold(2));
    CHECK(on_disk().size() == 4);
}

} // namespace sacache::test
