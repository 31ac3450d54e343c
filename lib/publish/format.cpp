#include "publish/format.hpp"

#include "base/text/text.hpp"

namespace sacache::publish {
namespace {

constexpr std::string_view manifest_magic = "SACMANI\n";
constexpr std::string_view ports_magic = "SACPORT\n";
constexpr std::string_view nodes_magic = "SACNODE\n";
constexpr std::string_view classes_magic = "SACCLAS\n";
constexpr std::string_view tables_magic = "SACTABL\n";
constexpr std::size_t max_pkeys_in_name = 32;

void require(bool holds, const char* fault)
{
    if (!holds)
        throw BadFormat(fault);
}

Encoder begin_file(std::string_view magic)
{
    Encoder encoder{std::string(magic)};
    encoder.number(format_version);
    return encoder;
}

Decoder open_file(std::string_view magic, std::string_view bytes)
{
    require(bytes.starts_with(magic), "is not that kind of published file");
    Decoder decoder(bytes.substr(magic.size()));
    if (const auto version = decoder.next<std::uint32_t>(); version != format_version)
        throw BadFormat(fmt::format("has format {}, and this sacache reads format {}", version, format_version));
    return decoder;
}

template <class T, class Each>
std::string encode_list(std::string_view magic, const std::vector<T>& items, Each each)
{
    Encoder encoder = begin_file(magic);
    encoder.list(items, each);
    return std::move(encoder.bytes);
}

template <class T, class Each>
std::vector<T> decode_list(std::string_view magic, std::string_view bytes, Each each)
{
    Decoder decoder = open_file(magic, bytes);
    std::vector<T> items;
    decoder.list(items, each);
    decoder.expect_end();
    return items;
}

template <class Coder>
void code_file_ref(Coder& coder, FileRef& file)
{
    coder.verbatim(file.hash);
    coder.number(file.size);
    require(file.size <= max_file_size, "names a file that is larger than the limit of 16 MiB");
}

template <class Coder>
void code_port(Coder& coder, Port& port)
{
    coder.number(port.guid);
    coder.number(port.lid);
    coder.number(port.host_class);
    require(port.guid != Guid{} && is_unicast(port.lid), "has a port without a GUID or a unicast LID");
}

template <class Coder>
void code_node(Coder& coder, NodeRecord& node)
{
    coder.number(node.lid);
    coder.number(node.port);
    coder.number(node.node);
    coder.number(node.system);
    coder.byte_list(node.description);
}

template <class Coder, class T>
void code_optional(Coder& coder, std::optional<T>& field)
{
    std::uint8_t is_set = field.has_value();
    T value = field.value_or(T{});
    coder.number(is_set);
    coder.number(value);
    require(is_set == 1 || (is_set == 0 && value == T{}), "has an invalid kind of query");
    field = is_set ? std::optional(value) : std::nullopt;
}

template <class Coder>
void code_host_class(Coder& coder, HostClass& host_class)
{
    coder.number(host_class.donor);
    coder.list(host_class.columns, [](Coder& inner, Column& column) { inner.byte_list(column); });
    coder.list(host_class.tables, [](Coder& inner, Table& table) {
        code_optional(inner, table.kind.pkey);
        code_optional(inner, table.kind.service_id);
        code_optional(inner, table.kind.qos_class);
        require(table.kind.qos_class.value_or(0) < 1 << 12, "has an invalid kind of query");
        inner.list(table.attributes, [](Coder& innermost, RecordWords& record) { innermost.verbatim(record); });
        inner.number(table.column);
    });
}

template <class Coder>
void code_value_classes(Coder& coder, ValueClasses& values)
{
    constexpr char fault[] = "has invalid QoS ranges";
    auto count = static_cast<std::uint8_t>(values.count);
    coder.number(count);
    values.count = count;
    for (std::size_t i = 0; i < count; ++i) {
        coder.number(values.starts[i]);
        coder.number(values.classes[i]);
        require(i == 0 ? values.starts[i] == 0 : values.starts[i] > values.starts[i - 1], fault);
        require(values.classes[i] <= i || values.classes[i] == ValueClasses::like_absent, fault);
    }
}

template <class Coder>
void code_manifest(Coder& coder, Manifest& manifest)
{
    Pass& pass = manifest.pass;
    coder.time(pass.generation);
    coder.time(pass.confirmed_at);
    coder.number(pass.prefix);
    coder.number(pass.sm_guid);
    coder.number(pass.sm_lid);
    coder.number(pass.lmc);
    require(pass.confirmed_at >= pass.generation, "was confirmed before it was made");
    require(pass.lmc <= 7, "has an invalid LMC");
    coder.verbatim(pass.framing.rmpp);
    pass.framing.attr_offset = htobe16(sizeof(RecordWords) / 8);

    auto basis = static_cast<std::uint8_t>(pass.equivalence.basis);
    coder.number(basis);
    pass.equivalence.basis = Equivalence::Basis{basis};
    code_value_classes(coder, pass.equivalence.service_ids);
    code_value_classes(coder, pass.equivalence.qos_classes);
    require(pass.equivalence.is_sound(), "has invalid QoS ranges");

    coder.byte_list(pass.refusal);
    coder.list(manifest.views, [](Coder& inner, ViewFiles& view) {
        inner.list(view.pkeys, [](Coder& innermost, PKey& pkey) { innermost.number(pkey); });
        for (FileRef* file : {&view.ports, &view.nodes, &view.classes})
            code_file_ref(inner, *file);
    });
}

// The signer's key comes first only so that a host can say which key it lacks.
Manifest read_manifest(std::string_view bytes, std::optional<std::span<const PublicKey>> trusted)
{
    const std::string_view body = bytes.substr(0, bytes.size() - std::min(bytes.size(), sizeof(Signature)));
    require(!bytes.starts_with(manifest_magic) || body.size() > manifest_magic.size(), "ends too early");
    Decoder decoder = open_file(manifest_magic, body);
    PublicKey signer;
    decoder.verbatim(signer);
    if (trusted && std::ranges::find(*trusted, signer) == trusted->end())
        throw BadFormat(fmt::format("is signed with a key that is not in public_key_file ({})", key_text(signer)));
    require(!trusted || is_signed_by(signer, body, load<Signature>(bytes.data() + body.size())),
            "has a bad signature, so it was cut short or changed");
    Manifest manifest;
    code_manifest(decoder, manifest);
    decoder.expect_end();
    return manifest;
}

} // namespace

void FileRef::check(std::string_view bytes) const
{
    if (bytes.size() != size)
        throw BadFormat(fmt::format("{}: it has {} bytes, and should have {}",
                                    bytes.size() < size ? "is cut short" : "is too large", bytes.size(), size));
    require(sha256_of(bytes) == hash, "has the wrong hash");
}

std::string ViewFiles::directory() const
{
    std::string name;
    for (const PKey pkey : pkeys)
        name += fmt::format("{}{:04x}", name.empty() ? "" : "-", raw(pkey));
    return pkeys.empty() || pkeys.size() > max_pkeys_in_name ? "set-" + hash_text(sha256_of(name)).substr(0, 16) : name;
}

Manifest encode_files(const Generation& generation, const FileWriter& write)
{
    Manifest manifest{generation.pass};
    for (const View& view : generation.views) {
        ViewFiles& files = manifest.views.emplace_back(ViewFiles{view.pkeys});
        const auto add = [&](const std::string& bytes) {
            require(bytes.size() <= max_file_size, "has a file that is larger than the limit of 16 MiB");
            const FileRef file = FileRef::of(bytes);
            write(files.path_of(file), bytes);
            return file;
        };
        std::vector<FileRef> classes;
        for (HostClass host_class : view.classes) {
            Encoder encoder = begin_file(tables_magic);
            code_host_class(encoder, host_class);
            classes.push_back(add(encoder.bytes));
        }
        files.ports = add(encode_list(ports_magic, view.ports, code_port<Encoder>));
        files.nodes = add(encode_list(nodes_magic, view.nodes, code_node<Encoder>));
        files.classes = add(encode_list(classes_magic, classes, code_file_ref<Encoder>));
    }
    return manifest;
}

std::string encode_manifest(const Manifest& manifest, const SigningKey& key)
{
    Encoder encoder = begin_file(manifest_magic);
    encoder.verbatim(key.public_key());
    Manifest copy = manifest;
    code_manifest(encoder, copy);
    encoder.verbatim(key.sign(encoder.bytes));
    require(encoder.bytes.size() <= max_manifest_size, "has a manifest that is larger than the limit of 4 MiB");
    return std::move(encoder.bytes);
}

Manifest decode_manifest(std::string_view bytes, std::span<const PublicKey> trusted)
{
    return read_manifest(bytes, trusted);
}

Manifest decode_unverified_manifest(std::string_view bytes)
{
    return read_manifest(bytes, std::nullopt);
}

std::vector<Port> decode_ports(std::string_view bytes)
{
    return decode_list<Port>(ports_magic, bytes, code_port<Decoder>);
}

std::vector<NodeRecord> decode_nodes(std::string_view bytes)
{
    return decode_list<NodeRecord>(nodes_magic, bytes, code_node<Decoder>);
}

std::vector<FileRef> decode_classes(std::string_view bytes)
{
    return decode_list<FileRef>(classes_magic, bytes, code_file_ref<Decoder>);
}

HostClass decode_tables(std::string_view bytes, std::size_t port_count)
{
    Decoder decoder = open_file(tables_magic, bytes);
    HostClass host_class;
    code_host_class(decoder, host_class);
    decoder.expect_end();

    std::vector<std::size_t> highest;
    for (const Column& column : host_class.columns) {
        require(column.size() == port_count, "does not match the directory of ports");
        highest.push_back(column.empty() ? 0 : *std::ranges::max_element(column));
    }
    for (const Table& table : host_class.tables)
        require(table.column < highest.size() && highest[table.column] <= table.attributes.size(),
                "has a path without attributes");
    return host_class;
}

} // namespace sacache::publish
