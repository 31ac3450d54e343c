#pragma once

#include <cstdio>
#include <string>

namespace sacache::test {

// `return skip("why");` in a test case makes scripts/test count it as skipped instead of passed.
inline void skip(const std::string& reason)
{
    std::printf("\nSKIPPED: %s\n", reason.c_str());
    std::fflush(stdout);
}

} // namespace sacache::test
