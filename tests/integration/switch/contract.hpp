#pragma once

#include "support/fake/rig.hpp"

namespace sacache::test {

// Whether a scenario that has run once needs the SA for a path when it runs again.
enum class Again { hits, may_ask };

// Runs a scenario of programs/probe.cpp without sacache, then with it on an empty cache, then once more, and checks
// that the program saw the same each time.
void check_scenario(Rig& rig, const std::string& scenario, Again again, const Fault& fault = {});

} // namespace sacache::test
