#include "agent/config/section.hpp"

#include "base/text/text_file.hpp"

namespace sacache {
namespace {

// Empty unless the line starts with `key =`.
std::string_view key_of_line(std::string_view line)
{
    const std::string_view key = trimmed(line.substr(0, line.find('=')));
    const bool bare = std::ranges::all_of(key, [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-'; });
    return bare && line.find('=') != std::string_view::npos ? key : std::string_view{};
}

// TOML refuses 0X, TRUE, hex with the top bit set as in a GUID or a ServiceID, and the no-break spaces of text that was
// pasted from a web page. None is ambiguous.
std::string in_strict_toml(std::string line)
{
    for (std::size_t at = 0; (at = line.find("\xc2\xa0")) < line.find_first_of("\"'");)
        line.replace(at, 2, " ");
    if (key_of_line(line).empty())
        return line;
    const std::size_t start = line.find('=') + 1;
    const std::string value = lower_case(trimmed(std::string_view(line).substr(start, line.find('#') - start)));
    if (value == "true" || value == "false")
        return line.substr(0, start) + value;
    if (value.starts_with("0x") && parse_number(value))
        return line.substr(0, start) + '"' + value + '"';
    return line;
}

toml::table parse_toml(std::string_view text, const std::string& file_name)
{
    constexpr std::size_t max_line = 16 << 10;
    std::vector<std::string> lines;
    std::string strict;
    for_each_line(text, file_name, max_line, [&](std::string_view line, std::size_t) {
        strict += in_strict_toml(lines.emplace_back(line)) + '\n';
    });
    try {
        return toml::parse(strict);
    } catch (const toml::parse_error& error) {
        const std::size_t number = error.source().begin.line;
        const std::string line = number - 1 < lines.size() ? lines[number - 1] : "";
        const std::string_view key = key_of_line(line);
        if (key.empty())
            throw InputError(fmt::format("{}:{}: {}", file_name, number, printable(error.description())));
        const std::string_view value = trimmed(std::string_view(line).substr(line.find('=') + 1));
        const bool is_bare_word = !value.empty() && value.find_first_of("\"'[{") == std::string_view::npos &&
                                  error.description().find("redefine") == std::string_view::npos;
        const std::string word = printable(trimmed(value.substr(0, value.find('#'))));
        throw InputError(fmt::format("{}:{}: {}: {}", file_name, number, key,
                                     is_bare_word && !word.empty()
                                         ? fmt::format("expected a number, true, false or text in quotes, as in "
                                                       "{} = \"{}\"",
                                                       key, word)
                                         : printable(error.description())));
    }
}

// A string's contents, or a number or a truth value as text.
std::optional<std::string> scalar_text(const toml::node& node)
{
    if (const auto* text = node.as_string())
        return std::string(trimmed(text->get()));
    if (const auto* integer = node.as_integer())
        return std::to_string(integer->get());
    if (const auto* fraction = node.as_floating_point())
        return fmt::format("{}", fraction->get());
    if (const auto* truth = node.as_boolean())
        return truth->get() ? "true" : "false";
    return {};
}

std::string value_for_message(const toml::node& node)
{
    if (const auto text = scalar_text(node))
        return node.is_string() ? quotation(*text) : *text;
    return node.is_table() ? "a table" : node.is_array() ? "a list" : "a date or time";
}

} // namespace

Section::Section(const toml::table& table, const std::string& file_name, std::string name, const Section* parent)
    : table_(table), file_name_(file_name), name_(std::move(name)), parent_(parent)
{
}

void Section::read_file(std::string_view text, const std::string& file_name, const Reader& read)
{
    const toml::table root = parse_toml(text, file_name);
    Section file(root, file_name, "", nullptr);
    read(file);
    file.refuse_unknown_keys();
}

void Section::read_table(const char* key, const toml::node& table, const Reader& read) const
{
    Section section(*table.as_table(), file_name_, name_.empty() ? key : name_ + '.' + key, this);
    read(section);
    section.refuse_unknown_keys();
}

void Section::refuse_unknown_keys() const
{
    for (const auto& [key, value] : table_) {
        if (std::ranges::count(known_keys_, key.str()))
            continue;
        if (parent_ && std::ranges::count(parent_->known_keys_, key.str()))
            fail(key, "this key belongs at the top of the file, before the first table");
        const std::string hint = suggestion(key, known_keys_);
        fail(key,
             "unknown key" + (hint.empty() ? fmt::format("; expected one of {}", fmt::join(known_keys_, ", ")) : hint));
    }
}

void Section::fail(std::string_view key, std::string_view problem) const
{
    const toml::node* node = table_.get(key);
    throw InputError(fmt::format("{}:{}: {}{}{}: {}", file_name_, node ? node->source().begin.line : line(), name_,
                                 name_.empty() || key.empty() ? "" : ".", printable(key), problem));
}

void Section::expected(const char* key, const Syntax& syntax) const
{
    const toml::node& node = *table_.get(key);
    fail(key, syntax.error(scalar_text(node).value_or(""), value_for_message(node)));
}

const toml::node* Section::find(const char* key)
{
    known_keys_.emplace_back(key);
    return table_.get(key);
}

bool Section::value(const char* key, const Syntax& syntax)
{
    const toml::node* node = find(key);
    const auto written = node ? scalar_text(*node) : std::nullopt;
    if (node && (!written || written->find('\0') != std::string::npos || !syntax.accept(*written)))
        expected(key, syntax);
    return node != nullptr;
}

bool Section::flag(const char* key, bool& on)
{
    return value(key, {"true or false", choice_syntax(on, {"false", "true"}).accept});
}

bool Section::text(const char* key, std::string& written, std::size_t max_size)
{
    const auto accept = [&](const std::string& text) { return !(written = text).empty() && text.size() <= max_size; };
    return value(key, {fmt::format("text of 1 to {} bytes", max_size), accept});
}

bool Section::absolute_path(const char* key, std::string& path)
{
    const auto accept = [&](const std::string& text) { return (path = text).empty() || text.starts_with('/'); };
    return value(key, {R"(an absolute path, or "" for none)", accept});
}

bool Section::texts(const char* key, std::vector<std::string>& values)
{
    const toml::node* node = find(key);
    if (!node)
        return false;
    values.clear();
    const auto add = [&](const toml::node& item) {
        if (!item.is_string())
            fail(key, "expected a list of texts in quotes, found " + value_for_message(item));
        values.emplace_back(trimmed(item.as_string()->get()));
    };
    if (const toml::array* list = node->as_array())
        std::for_each(list->begin(), list->end(), add);
    else
        add(*node);
    return true;
}

bool Section::table(const char* key, const Reader& read)
{
    const toml::node* node = find(key);
    if (!node)
        return false;
    if (!node->is_table())
        expected(key, {fmt::format("a table that starts with [{}]", key)});
    read_table(key, *node, read);
    return true;
}

void Section::tables(const char* key, const Reader& read)
{
    const toml::node* node = find(key);
    if (!node)
        return;
    const toml::array* list = node->as_array();
    if (!list || !(list->empty() || list->is_array_of_tables()))
        expected(key, {fmt::format("tables that each start with [[{}]], in double brackets", key)});
    for (const toml::node& item : *list)
        read_table(key, item, read);
}

} // namespace sacache
