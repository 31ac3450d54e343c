// What the subcommands print with. Text from the fabric or from a user stays text in all of it.
#pragma once

#include "base/clock.hpp"

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace sacache {

// Columns as wide as their contents. A heading that starts with '>' aligns its column to the right.
class TextTable {
public:
    explicit TextTable(const std::vector<std::string>& headings);

    // One cell for each heading. An empty one shows as "-".
    void add_row(std::vector<std::string> cells);
    std::string text() const;

private:
    std::vector<bool> right_aligned_;
    std::vector<std::vector<std::string>> rows_;
};

// The columns that a terminal gives to printable text.
std::size_t display_width(const std::string& text);

// A value as in JSON, but a string without quotes, and nothing for null.
std::string plain_text(const nlohmann::json& value);

// In ASCII. On one line if `indent` is negative.
std::string json_text(const nlohmann::json& document, int indent);
void print_json(const nlohmann::json& document);
// "sacache: MESSAGE" on standard error.
void print_notice(const std::string& message);

// Rounded for a glance: "850ms", "42s", "3m05s", "2h10m", "4d03h".
std::string age_text(Millis age);
// "1 path", "2 paths".
std::string counted(std::uint64_t count, const char* one, const char* many);

// These take the wire's codes, without their selectors, and give zero for one that is not defined.
unsigned mtu_bytes(std::uint8_t code);
double rate_gbps(std::uint8_t code);

} // namespace sacache
