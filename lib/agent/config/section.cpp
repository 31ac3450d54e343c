#include "agent/config/section.hpp"

#include "agent/config/toml_text.hpp"

namespace sacache {
namespace {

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

void Section::expected(const char* key, const toml::node& node, const Syntax& syntax) const
{
    fail(key, syntax.error(scalar_text(node).value_or(""), value_for_message(node)));
}

const toml::node* Section::find(const char* key)
{
    known_keys_.emplace_back(key);
    return table_.get(key);
}

void Section::accept(const char* key, const toml::node& node, const Syntax& syntax) const
{
    const auto written = scalar_text(node);
    if (!written || written->find('\0') != std::string::npos || !syntax.accept(*written))
        expected(key, node, syntax);
}

bool Section::value(const char* key, const Syntax& syntax)
{
    const toml::node* node = find(key);
    if (node)
        accept(key, *node, syntax);
    return node != nullptr;
}

bool Section::values(const char* key, const Syntax& syntax)
{
    if (!table_[key].is_array())
        return value(key, syntax);
    const toml::array& list = *find(key)->as_array();
    if (list.empty())
        fail(key, fmt::format("expected {}, found an empty list", syntax.expected));
    for (const toml::node& item : list)
        accept(key, item, syntax);
    return true;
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
        expected(key, *node, {fmt::format("a table that starts with [{}]", key)});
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
        expected(key, *node, {fmt::format("tables that each start with [[{}]], in double brackets", key)});
    for (const toml::node& item : *list)
        read_table(key, item, read);
}

} // namespace sacache
