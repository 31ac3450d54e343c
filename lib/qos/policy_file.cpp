#include "qos/policy_file.hpp"

#include "qos/policy_tokens.hpp"

#include <set>
#include <utility>

namespace sacache::qos {
namespace {

using Kind = Token::Kind;

// OpenSM overruns a buffer with a longer one.
constexpr std::size_t max_name_size = 10'239;

enum class Value { name, names, port_names, node_types, number, ranges, ranges_or_all, pairs, sixteen_numbers };
enum class Times { any, at_most_once, once };

// One keyword that a block may hold.
struct Field {
    std::string_view block;
    std::string_view keyword;
    Value value;
    Times times = Times::any;
    ValueRange bounds;
};

constexpr Field fields[] = {
    {"port-group", "name:", Value::name, Times::once},
    {"port-group", "use:", Value::name, Times::at_most_once},
    {"port-group", "port-guid:", Value::ranges},
    {"port-group", "port-name:", Value::port_names},
    {"port-group", "pkey:", Value::ranges},
    {"port-group", "partition:", Value::names},
    {"port-group", "node-type:", Value::node_types},

    {"vlarb-scope", "group:", Value::names},
    {"vlarb-scope", "across:", Value::names},
    {"vlarb-scope", "vlarb-high:", Value::pairs},
    {"vlarb-scope", "vlarb-low:", Value::pairs},
    {"vlarb-scope", "vl-high-limit:", Value::number},

    {"sl2vl-scope", "group:", Value::names},
    {"sl2vl-scope", "across:", Value::names},
    {"sl2vl-scope", "across-from:", Value::names},
    {"sl2vl-scope", "across-to:", Value::names},
    {"sl2vl-scope", "from:", Value::ranges_or_all, Times::any, {0, 127}},
    {"sl2vl-scope", "to:", Value::ranges_or_all, Times::any, {0, 127}},
    {"sl2vl-scope", "sl2vl-table:", Value::sixteen_numbers, Times::once, {0, 15}},

    {"qos-level", "name:", Value::name, Times::once},
    {"qos-level", "use:", Value::name, Times::at_most_once},
    {"qos-level", "sl:", Value::number, Times::once},
    {"qos-level", "mtu-limit:", Value::number, Times::at_most_once, {1, 5}},
    {"qos-level", "rate-limit:", Value::number, Times::at_most_once, {2, 24}},
    {"qos-level", "packet-life:", Value::number, Times::at_most_once},
    {"qos-level", "path-bits:", Value::ranges},
    {"qos-level", "pkey:", Value::ranges},

    {"qos-match-rule", "qos-level-name:", Value::name, Times::once},
    {"qos-match-rule", "use:", Value::name, Times::at_most_once},
    {"qos-match-rule", "source:", Value::names},
    {"qos-match-rule", "destination:", Value::names},
    {"qos-match-rule", "service-id:", Value::ranges},
    {"qos-match-rule", "qos-class:", Value::ranges},
    {"qos-match-rule", "pkey:", Value::ranges},
};

// A protocol of the simplified form that stands for ServiceIDs: its base plus a port number.
struct Protocol {
    std::string_view name;
    std::uint64_t base;
    ValueRange default_ports;
};

constexpr Protocol protocols[] = {
    {"sdp", 0x1'0000, {0, 0xffff}},
    {"rds", 0x106'0000, {18634, 18634}},
    {"iser", 0x106'0000, {3260, 3260}},
};

// One keyword of the file with its values. Names are in lower case, since OpenSM ignores theirs, except those of ports.
struct Entry {
    std::string_view keyword;
    std::size_t line = 0;
    std::vector<std::string> names;
    std::vector<ValueRange> ranges;
};

// Of "host HCA-1/P1". Zero if the name does not end in one.
std::uint64_t port_number_in(const std::string& name)
{
    const std::size_t slash = name.rfind('/');
    const bool has_number = slash != name.npos && (name[slash + 1] == 'p' || name[slash + 1] == 'P');
    return has_number ? std::strtoul(&name[slash + 2], nullptr, 0) : 0;
}

PortGroup port_group_of(const std::vector<Entry>& entries)
{
    PortGroup group;
    for (const Entry& entry : entries)
        if (entry.keyword == "name:")
            group.name = entry.names[0];
        else if (entry.keyword == "port-guid:")
            group.guids.insert(group.guids.end(), entry.ranges.begin(), entry.ranges.end());
        else if (entry.keyword == "node-type:")
            group.has_sm |= std::ranges::count(entry.names, "self") > 0;
        else if (entry.keyword == "port-name:")
            for (const std::string& name : entry.names)
                group.named_ports.emplace_back(name.substr(0, name.rfind('/')), port_number_in(name));
    return group;
}

class Parser {
public:
    explicit Parser(std::string_view text) : text_(text), tokens_(text), token_(tokens_.next()) {}

    PolicyFile parse() &&
    {
        while (token_.kind != Kind::end)
            read_section();
        if (!has_simple_default_ && !levels_.contains("default"))
            throw error_at(last_line_, R"(the policy ends without a qos-level named "default" or a "default :" ULP)");
        for (const Entry& entry : references_) {
            const bool is_level = entry.keyword == "qos-level-name:";
            for (const std::string& name : entry.names)
                if (!(is_level ? levels_ : groups_).contains(name))
                    throw error_at(entry.line, fmt::format("there is no {} named {}",
                                                           is_level ? "qos-level" : "port-group", quotation(name)));
        }
        return {std::move(rules_), std::move(port_groups_)};
    }

private:
    void read_section()
    {
        if (accept("qos-ulps")) {
            do
                read_ulp();
            while (!accept("end-qos-ulps"));
        } else if (accept("port-groups")) {
            if (token_.text != "port-group")
                fail("\"port-group\"");
            read_blocks("port-group", "end-port-groups");
        } else if (accept("qos-setup")) {
            while (!accept("end-qos-setup"))
                if (accept("vlarb-tables"))
                    read_blocks("vlarb-scope", "end-vlarb-tables");
                else if (accept("sl2vl-tables"))
                    read_blocks("sl2vl-scope", "end-sl2vl-tables");
                else
                    fail(R"("vlarb-tables", "sl2vl-tables" or "end-qos-setup")");
        } else if (accept("qos-levels")) {
            read_blocks("qos-level", "end-qos-levels");
        } else if (accept("qos-match-rules")) {
            read_blocks("qos-match-rule", "end-qos-match-rules");
        } else {
            fail(R"("qos-ulps", "port-groups", "qos-setup", "qos-levels" or "qos-match-rules")");
        }
    }

    void read_blocks(std::string_view block, std::string_view end_of_section)
    {
        while (!accept(end_of_section)) {
            const std::size_t line = token_.line;
            if (!accept(block))
                fail(fmt::format(R"("{}" or "{}")", block, end_of_section));
            add_block(block, line, read_entries(block, line));
        }
    }

    std::vector<Entry> read_entries(std::string_view block, std::size_t line)
    {
        std::vector<Entry> entries;
        std::set<std::string_view> seen;
        for (const std::string end = fmt::format("end-{}", block); !accept(end);) {
            const std::size_t entry_line = token_.line;
            const Field* field = std::ranges::find_if(
                fields, [&](const Field& each) { return each.block == block && accept(each.keyword); });
            if (field == std::end(fields))
                fail(fmt::format(R"(a keyword of a {}, or "{}")", block, end));
            if (!seen.insert(field->keyword).second && field->times != Times::any)
                throw error_at(entry_line, fmt::format("the {} has a second \"{}\"", block, field->keyword));
            read_value(*field, entries.emplace_back(Entry{field->keyword, entry_line}));
        }
        for (const Field& field : fields)
            if (field.block == block && field.times == Times::once && !seen.contains(field.keyword))
                throw error_at(line, fmt::format("the {} has no \"{}\"", block, field.keyword));
        return entries;
    }

    void read_value(const Field& field, Entry& entry)
    {
        switch (field.value) {
        case Value::name:
            entry.names.push_back(lower_case(read_name()));
            break;
        case Value::names:
            for_each_item([&] { entry.names.push_back(lower_case(read_name())); });
            break;
        case Value::port_names:
            for_each_item([&] { entry.names.push_back(read_name()); });
            if (!std::ranges::all_of(entry.names, port_number_in))
                throw error_at(entry.line, R"(a port's name must end in its number, as in "host HCA-1/P1")");
            break;
        case Value::node_types:
            for_each_item(
                [&] { entry.names.push_back(lower_case(expect(Kind::node_type, "CA, SWITCH, ROUTER, SELF or ALL"))); });
            break;
        case Value::number:
            read_number(field.bounds);
            break;
        case Value::ranges:
        case Value::ranges_or_all:
            if (field.value == Value::ranges || !accept("*", Kind::sign))
                entry.ranges = read_ranges(field.bounds);
            break;
        case Value::pairs:
            for_each_item([&] {
                read_number();
                expect_colon();
                read_number();
            });
            break;
        case Value::sixteen_numbers:
            if (for_each_item([&] { read_number(field.bounds); }) != 16)
                throw error_at(entry.line, "an sl2vl-table must have 16 numbers");
            break;
        }
    }

    void add_block(std::string_view block, std::size_t line, std::vector<Entry> entries)
    {
        if (block.ends_with("-scope") &&
            std::ranges::all_of(entries, [](const Entry& entry) { return entry.names.empty(); }))
            throw error_at(line, fmt::format("the {} names no port group", block));

        if (block == "port-group")
            port_groups_.push_back(port_group_of(entries));

        MatchRule rule{line};
        for (Entry& entry : entries) {
            const auto append_to = [&](auto& all) { all.insert(all.end(), entry.ranges.begin(), entry.ranges.end()); };
            if (entry.keyword == "name:")
                (block == "qos-level" ? levels_ : groups_).insert(entry.names[0]);
            else if (entry.keyword == "service-id:")
                append_to(rule.service_ids);
            else if (entry.keyword == "qos-class:")
                append_to(rule.qos_classes);
            else if (block == "qos-match-rule" && entry.keyword != "use:")
                references_.push_back(std::move(entry));
        }
        add_rule(std::move(rule));
    }

    // "NAME : SL" or "NAME, WHAT RANGES : SL".
    void read_ulp()
    {
        const std::string_view keyword = token_.text;
        const std::string_view name = keyword.substr(0, keyword.find_first_of(":,"));
        const Protocol* protocol = std::ranges::find(protocols, name, &Protocol::name);
        const bool has_ports = protocol != std::end(protocols);
        const bool has_ranges = keyword.find(',') != keyword.npos;
        if (token_.kind != Kind::keyword || !(has_ports || has_ranges || name == "default" || name == "ipoib"))
            fail(R"(a ULP rule, such as "default : 0" or "any, service-id 0x6234 : 2")");
        MatchRule rule{advance().line};

        std::vector<ValueRange> ranges;
        if (has_ranges) {
            ranges = read_ranges(has_ports ? ValueRange{0, 0xffff} : ValueRange{});
            expect_colon();
        }
        read_number({0, 15});

        has_simple_default_ |= name == "default";
        if (keyword == "any,service-id")
            rule.service_ids = std::move(ranges);
        else if (keyword.ends_with("port-guid"))
            port_groups_.push_back({fmt::format("the ULP rule in line {}", rule.line), std::move(ranges)});
        else if (has_ports)
            for (const ValueRange ports : has_ranges ? ranges : std::vector{protocol->default_ports})
                rule.service_ids.push_back({protocol->base + ports.first, protocol->base + ports.last});
        add_rule(std::move(rule));
    }

    void add_rule(MatchRule rule)
    {
        if (rule.service_ids.empty() && rule.qos_classes.empty())
            return;
        if (rules_.size() == max_match_rules)
            throw error_at(rule.line,
                           fmt::format("more than {} rules name a ServiceID or a QoS class", max_match_rules));
        rules_.push_back(std::move(rule));
    }

    // It goes on to the next keyword, over any number of lines.
    std::string read_name()
    {
        const std::size_t line = token_.line;
        std::string name;
        do {
            const std::string_view part = expect(Kind::text, "a name");
            name += part.substr(0, part.find('\0'));
        } while (token_.kind == Kind::text);
        if (name.size() > max_name_size)
            throw error_at(line, fmt::format("a name or description is longer than {} bytes", max_name_size));
        constexpr std::string_view space = " \t\n\r\v\f";
        name.erase(name.find_last_not_of(space) + 1).erase(0, name.find_first_not_of(space));
        return name;
    }

    // As in C, a leading zero makes it octal.
    std::uint64_t read_number(ValueRange bounds = {})
    {
        const std::size_t line = token_.line;
        const std::uint64_t value = std::strtoull(std::string(expect(Kind::number, "a number")).c_str(), nullptr, 0);
        if (!bounds.contains(value))
            throw error_at(line, fmt::format("{} is not from {} to {}", value, bounds.first, bounds.last));
        return value;
    }

    std::vector<ValueRange> read_ranges(ValueRange bounds)
    {
        std::vector<ValueRange> ranges;
        for_each_item([&] {
            const std::uint64_t one_end = read_number(bounds);
            const std::uint64_t other_end = accept("-", Kind::sign) ? read_number(bounds) : one_end;
            ranges.push_back({std::min(one_end, other_end), std::max(one_end, other_end)});
        });
        return ranges;
    }

    // Reads a list with commas, and returns its length.
    template <class ReadItem>
    std::size_t for_each_item(ReadItem read_item)
    {
        for (std::size_t count = 1;; ++count) {
            read_item();
            if (!accept(",", Kind::sign))
                return count;
        }
    }

    Token advance()
    {
        last_line_ = token_.line;
        return std::exchange(token_, tokens_.next());
    }

    bool accept(std::string_view text, Kind kind = Kind::keyword)
    {
        if (token_.kind != kind || token_.text != text)
            return false;
        advance();
        return true;
    }

    std::string_view expect(Kind kind, std::string_view what)
    {
        if (token_.kind != kind)
            fail(what);
        return advance().text;
    }

    void expect_colon()
    {
        if (!accept(":", Kind::sign))
            fail("\":\"");
    }

    [[noreturn]] void fail(std::string_view expected) const
    {
        if (token_.kind == Kind::end)
            throw error_at(last_line_, fmt::format("expected {}, but the file ends", expected));
        std::string_view found = text_.substr(token_.offset);
        found = found.substr(0, found.find('\n'));
        const char* hint = found.starts_with('\r')  ? " (OpenSM accepts no carriage returns)"
                           : found.starts_with('#') ? " (OpenSM needs a newline after a comment)"
                           : found[0] & 0x80        ? " (OpenSM accepts only ASCII here, and no byte order mark)"
                                                    : "";
        throw error_at(token_.line, fmt::format("expected {}, not {}{}", expected, quotation(found), hint));
    }

    std::string_view text_;
    Tokenizer tokens_;
    Token token_;
    std::size_t last_line_ = 1;

    std::set<std::string> levels_;
    std::set<std::string> groups_;
    // The entries of match rules, whose levels and groups may be defined further on.
    std::vector<Entry> references_;
    bool has_simple_default_ = false;
    std::vector<MatchRule> rules_;
    std::vector<PortGroup> port_groups_;
};

} // namespace

PolicyFile parse_policy(std::string_view text)
{
    return Parser(text).parse();
}

} // namespace sacache::qos
