// ibacm's files: lines of words, with comments from a # on.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace sacache::ibacm {

// Calls `read` for each line that has a word; it returns what is wrong with the line, or null. The first few faults
// are logged. False, with the cause in the log, if the file is refused. A missing file counts as empty.
bool read_word_file(const std::string& path, const std::function<const char*(const std::vector<std::string>&)>& read);

} // namespace sacache::ibacm
