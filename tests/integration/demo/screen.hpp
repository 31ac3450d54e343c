// The demo's two-column comparison.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <unistd.h>

namespace sacache::demo {

enum class Tone { plain = 0, bold = 1, faint = 2, bad = 31, good = 32 };

struct Cell {
    std::string text;
    Tone tone = Tone::plain;
};

inline void print(const Cell& cell, int width = 0)
{
    static const bool colored = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
    if (colored)
        std::printf("\033[%dm", static_cast<int>(cell.tone));
    std::printf("%*s%s", width, cell.text.c_str(), colored ? "\033[0m" : "");
}

inline void print_line(const Cell& cell = {})
{
    print(cell);
    std::printf("\n");
    std::fflush(stdout);
}

inline void print_row(const Cell& label, const Cell& without, const Cell& with)
{
    print(label, -32);
    print(without, 24);
    print(with, 24);
    print_line();
}

inline void print_heading(const std::string& title, const std::string& explanation)
{
    print_line();
    print_row({title, Tone::bold}, {"without sacache", Tone::bold}, {"with sacache", Tone::bold});
    print_line({explanation, Tone::faint});
}

struct Cost {
    unsigned queries = 0;
    std::chrono::duration<double, std::milli> time{};

    std::string text() const
    {
        char buffer[64];
        std::snprintf(buffer, sizeof buffer, "%u %-7s %6.1f ms", queries, queries == 1 ? "query" : "queries",
                      time.count());
        return buffer;
    }
};

inline void print_costs(const std::string& label, const Cost& without, const Cost& with)
{
    print_row({"  " + label}, {without.text()},
              {with.text(), with.queries < without.queries ? Tone::good : Tone::plain});
}

} // namespace sacache::demo
