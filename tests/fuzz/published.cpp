// The files of published tables, as if a publisher with the right key had written them, and the file of public keys.
#include "base/text/text.hpp"
#include "fuzz/target.hpp"
#include "integration/published/example.hpp"
#include "publish/host_tables.hpp"

namespace sacache::fuzz {
namespace {

void expect_own_paths(std::span<const publish::Port> ports, const publish::HostClass& host_class)
{
    const PortState host = test::example_host(3);
    const publish::Pass pass{.prefix = host.prefix};
    for (const publish::Table& table : host_class.tables)
        for (const ReplicaPath& each : publish::replica_for(host, pass, ports, host_class, table, 0, false).paths) {
            const PathView path(each.record);
            expect(path.sgid() == host.gid() && path.slid() == host.lid, "a path starts at the host");
            expect(is_unicast(path.dlid()) && path.dlid() != host.lid, "a path leads to another port");
        }
}

void read_manifest(std::string_view bytes)
{
    static const publish::SigningKey key = test::example_key();
    const publish::Manifest manifest = publish::decode_unverified_manifest(bytes);
    const std::string again = publish::encode_manifest(manifest, key);
    constexpr std::size_t head = 12 + sizeof(publish::PublicKey);
    const std::size_t size = bytes.size() - head - sizeof(publish::Signature);
    expect(again.size() == bytes.size() && again.substr(head, size) == bytes.substr(head, size),
           "a manifest is written as it was read");
    for (const std::uint64_t value : {std::uint64_t{0}, std::uint64_t{0x1800}, std::uint64_t{UINT64_MAX}})
        expect(manifest.pass.equivalence.service_ids.range_of(value).contains(value), "a value lies in its range");
    for (const publish::ViewFiles& view : manifest.views)
        expect(view.directory().find_first_of("./") == std::string::npos, "a view stays below the directory");
}

// Each reader gets each input, and all but one refuse it by its magic.
void read_published(Bytes input)
{
    static const publish::View example = test::example_generation().views[0];
    const std::string_view bytes = text_of(input);
    const auto attempt = [](const auto& read) {
        try {
            read();
        } catch (const std::runtime_error& error) {
            expect(printable(error.what()) == error.what(), "an error is printable");
        }
    };
    attempt([&] { read_manifest(bytes); });
    attempt([&] { publish::decode_nodes(bytes); });
    attempt([&] { publish::decode_classes(bytes); });
    attempt([&] { publish::parse_public_keys(bytes, "keys"); });
    attempt([&] { expect_own_paths(example.ports, publish::decode_tables(bytes, example.ports.size())); });
    attempt([&] {
        if (const auto ports = publish::decode_ports(bytes); ports.size() == example.ports.size())
            expect_own_paths(ports, example.classes[0]);
    });
}

std::vector<Input> published_seeds()
{
    std::vector<Input> seeds{input_of("# a comment\n" + publish::key_text(test::example_key().public_key()) + "\n")};
    const publish::Manifest manifest =
        publish::encode_files(test::example_generation(), [&](const std::string& /*path*/, const auto& bytes) {
            seeds.push_back(input_of(bytes));
        });
    seeds.push_back(input_of(publish::encode_manifest(manifest, test::example_key())));
    return seeds;
}

const Target published_target("published", read_published, published_seeds);

} // namespace
} // namespace sacache::fuzz
