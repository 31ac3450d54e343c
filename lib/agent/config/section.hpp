// Reads typed settings from one TOML table, and words what is wrong with them.
#pragma once

#include "mad/address.hpp"

#include <functional>
#include <span>
#include <toml++/toml.h>

namespace sacache {

// Each reader leaves `value` as it is and returns false if the key is absent, and throws InputError if it is wrong.
// The keys that a section knows are those that it was asked for.
class Section {
public:
    using Reader = std::function<void(Section&)>;

    // Parses a file's text, has `read` take its settings, and refuses whatever is left.
    static void read_file(std::string_view text, const std::string& file_name, const Reader& read);

    bool flag(const char* key, bool& value);
    bool duration(const char* key, Millis& value, Millis least, Millis most);
    bool text(const char* key, std::string& value, std::size_t longest);
    bool absolute_path(const char* key, std::string& value);
    // A list of strings, or one string.
    bool texts(const char* key, std::vector<std::string>& values);

    template <class Number>
    bool number(const char* key, Number& value, std::uint64_t least, std::uint64_t most)
    {
        return assign(value, read_number(key, least, most));
    }

    // `names` are in the order of the enum's values.
    template <class Enum>
    bool choice(const char* key, Enum& value, std::span<const char* const> names)
    {
        return assign(value, read_choice(key, names));
    }

    // A value with a syntax of its own. `accept` gets a string, or the digits of an integer.
    bool custom(const char* key, std::string_view expected, const std::function<bool(const std::string&)>& accept);

    // [key]
    bool table(const char* key, const Reader& read);
    // Each [[key]], in order.
    void tables(const char* key, const Reader& read);

    // Those that have not been asked for so far. It is done anyway when the section has been read.
    void refuse_unknown_keys() const;
    // At the key's line, or at the section's if the key is absent.
    [[noreturn]] void fail(std::string_view key, std::string_view problem) const;

    std::size_t line() const { return table_.source().begin.line; }

private:
    Section(const toml::table& table, const std::string& file_name, std::string name, const Section* parent);

    const toml::node* find(const char* key);
    [[noreturn]] void expected(const char* key, std::string_view what, std::string_view hint = {}) const;
    void read_all(const Reader& read);
    std::optional<std::uint64_t> read_number(const char* key, std::uint64_t least, std::uint64_t most);
    std::optional<std::uint64_t> read_choice(const char* key, std::span<const char* const> names);

    template <class Value>
    static bool assign(Value& value, std::optional<std::uint64_t> found)
    {
        if (found)
            value = static_cast<Value>(*found);
        return found.has_value();
    }

    const toml::table& table_;
    const std::string& file_name_;
    std::string name_;
    const Section* parent_;
    std::vector<std::string> known_keys_;
};

} // namespace sacache
