// Reads typed settings from one TOML table, and says what is wrong with them.
#pragma once

#include "mad/address.hpp"

#include <span>
#include <toml++/toml.h>

namespace sacache {

// Each reader leaves its variable as it is and returns false if the key is absent, and throws InputError if it is
// wrong. The keys that a section knows are those that it was asked for.
class Section {
public:
    using Reader = std::function<void(Section&)>;

    // Parses a file's text, has `read` take its settings, and refuses whatever is left.
    static void read_file(std::string_view text, const std::string& file_name, const Reader& read);

    // A value of any syntax, which gets a string, or a number or a truth value as text.
    bool value(const char* key, const Syntax& syntax);
    // One such value, or a list of at least one. The syntax gets each in turn.
    bool values(const char* key, const Syntax& syntax);
    bool flag(const char* key, bool& on);
    bool text(const char* key, std::string& written, std::size_t max_size);
    bool absolute_path(const char* key, std::string& path);
    // A list of strings, or one string.
    bool texts(const char* key, std::vector<std::string>& values);

    bool duration(const char* key, Millis& span, Millis min, Millis max)
    {
        return value(key, duration_syntax(span, min, max));
    }
    bool number(const char* key, auto& count, std::uint64_t min, std::uint64_t max)
    {
        return value(key, number_syntax(count, min, max));
    }
    // `names` are in the order of the enum's values.
    bool choice(const char* key, auto& chosen, std::span<const char* const> names)
    {
        return value(key, choice_syntax(chosen, {names.begin(), names.end()}));
    }

    // [key]
    bool table(const char* key, const Reader& read);
    // Each [[key]], in order.
    void tables(const char* key, const Reader& read);

    // Keys that have not been asked for so far. This also happens once the section has been read.
    void refuse_unknown_keys() const;
    // At the key's line, or at the section's if the key is absent.
    [[noreturn]] void fail(std::string_view key, std::string_view problem) const;

    std::size_t line() const { return table_.source().begin.line; }

private:
    Section(const toml::table& table, const std::string& file_name, std::string name, const Section* parent);

    const toml::node* find(const char* key);
    void accept(const char* key, const toml::node& node, const Syntax& syntax) const;
    [[noreturn]] void expected(const char* key, const toml::node& node, const Syntax& syntax) const;
    void read_table(const char* key, const toml::node& table, const Reader& read) const;

    const toml::table& table_;
    const std::string& file_name_;
    std::string name_;
    const Section* parent_;
    std::vector<std::string> known_keys_;
};

struct Config;
// The file's [[rule]] tables, followed by the built-in rules.
void read_rules(Section& file, Config& config);
void read_relay_settings(Section& file, Config& config);
void read_published_settings(Section& file, Config& config);

} // namespace sacache
