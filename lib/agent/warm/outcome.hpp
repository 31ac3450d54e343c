#pragma once

#include "proto/warm_messages.hpp"

#include <string>
#include <vector>

namespace sacache {

// How a warm-up went.
struct WarmOutcome {
    static constexpr std::size_t max_problems = 100;

    WarmResult result;
    // Sentences that are safe to print. Only the first of the failed destinations have one.
    std::vector<std::string> problems;

    void leave_cold(std::string problem)
    {
        ++result.failed;
        if (problems.size() < max_problems)
            problems.push_back(std::move(problem));
    }
};

} // namespace sacache
