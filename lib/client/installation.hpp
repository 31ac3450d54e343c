// Finds the other parts of the installation that this code was loaded from, wherever that has been moved.
// Each function fills a buffer of PATH_MAX bytes.
#pragma once

namespace sacache {

// The directory of the library or program that holds this code, with links resolved.
bool find_own_directory(char* directory);

// The `sacache` program.
bool find_own_program(char* program);

} // namespace sacache
