#pragma once

#include "base/text/text.hpp"

namespace sacache {

// Names in Slurm's short form, such as "login1,rack[0-63]_blade[00-41,50]". They are made one by one, on demand.
class Hostlist {
public:
    static constexpr std::size_t max_names = 1'000'000;
    static constexpr std::size_t max_name = 255;

    // Commas and line ends separate the names. Throws InputError, and then adds nothing of the faulty name.
    void add(std::string_view text);

    std::size_t size() const { return patterns_.empty() ? 0 : patterns_.back().end; }
    std::string operator[](std::size_t index) const;

private:
    struct Range {
        std::uint64_t first;
        // In digits: what numbers are padded to, and the most that one has.
        std::size_t width;
        std::size_t longest;
        // How many numbers this range and those before it hold.
        std::size_t end;
    };
    struct Bracket {
        // Where in the pattern's text the number goes.
        std::size_t position;
        std::vector<Range> ranges;
    };
    struct Pattern {
        std::string text;
        std::vector<Bracket> brackets;
        // How many names this pattern and those before it stand for.
        std::size_t end = 0;
    };

    void add_pattern(std::string_view written);
    static std::vector<Range> parse_ranges(std::string_view inside, std::string_view written);

    std::vector<Pattern> patterns_;
};

} // namespace sacache
