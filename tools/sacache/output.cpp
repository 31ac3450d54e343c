#include "output.hpp"

#include "base/text/text.hpp"

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <nlohmann/json.hpp>

namespace sacache {

TextTable::TextTable(const std::vector<std::string>& headings) : rows_(1)
{
    for (const std::string& heading : headings) {
        right_aligned_.push_back(heading.starts_with('>'));
        rows_[0].push_back(heading.substr(right_aligned_.back()));
    }
}

void TextTable::add_row(std::vector<std::string> cells)
{
    cells.resize(right_aligned_.size());
    for (std::string& cell : cells)
        cell = cell.empty() ? "-" : printable(cell);
    rows_.push_back(std::move(cells));
}

std::string TextTable::text() const
{
    std::vector<std::size_t> widths(right_aligned_.size());
    for (const auto& row : rows_)
        for (std::size_t i = 0; i < row.size(); ++i)
            widths[i] = std::max(widths[i], display_width(row[i]));

    std::string text;
    for (const auto& row : rows_) {
        for (std::size_t i = 0; i < row.size(); ++i) {
            const std::string padding(widths[i] - display_width(row[i]), ' ');
            const bool last = i + 1 == row.size();
            text += right_aligned_[i] ? padding + row[i] : last ? row[i] : row[i] + padding;
            text += last ? "\n" : "  ";
        }
    }
    return text;
}

std::size_t display_width(const std::string& text)
{
    // fmt knows the widths, but tells them only by how it pads. No character is wider than its bytes.
    return 2 * text.size() - fmt::formatted_size("{:<{}}", text, text.size());
}

std::string plain_text(const nlohmann::json& value)
{
    return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
}

std::string json_text(const nlohmann::json& document, int indent)
{
    constexpr bool ascii_only = true;
    return document.dump(indent, ' ', ascii_only, nlohmann::json::error_handler_t::replace);
}

void print_json(const nlohmann::json& document)
{
    fmt::print("{}\n", json_text(document, 2));
}

void print_notice(const std::string& message)
{
    std::fflush(stdout);
    std::fputs(("sacache: " + printable(message) + '\n').c_str(), stderr);
}

std::string age_text(Millis age)
{
    const Millis seconds = age / 1'000;
    if (age > 0 && seconds < 1)
        return fmt::format("{}ms", age);
    if (seconds < 60)
        return fmt::format("{}s", seconds);
    if (seconds < 3'600)
        return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
    if (seconds < 86'400)
        return fmt::format("{}h{:02}m", seconds / 3'600, seconds / 60 % 60);
    return fmt::format("{}d{:02}h", seconds / 86'400, seconds / 3'600 % 24);
}

std::string counted(std::uint64_t count, const char* one, const char* many)
{
    return fmt::format("{} {}", count, count == 1 ? one : many);
}

unsigned mtu_bytes(std::uint8_t code)
{
    return code >= IBV_MTU_256 && code <= IBV_MTU_4096 ? 128U << code : 0;
}

double rate_gbps(std::uint8_t code)
{
    // The nominal rates that name the values of ibv_rate, from 2 on. ibv_rate_to_mbps() gives signalling rates.
    constexpr std::array<double, 25> rates{0,   0,   2.5, 10,  30,  5,   20, 40, 60,  80,  120, 14,  56,
                                           112, 168, 25,  100, 200, 300, 28, 50, 400, 600, 800, 1200};
    return code < rates.size() ? rates[code] : 0;
}

} // namespace sacache
