// ibacm's files: lines of words, with comments from a # on.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace sacache::ibacm {

struct WordLine {
    std::vector<std::string> words;
    std::size_t number = 0;
};

// What is wrong with the line, or null.
using LineReader = std::function<const char*(const WordLine&)>;

// Calls `read` for each line that has a word, and logs the first few faults with the file's name and the line.
// Takes any line ending, UTF-16 and a byte order mark. False, with the cause in errno, if it cannot be read.
bool read_word_file(const std::string& path, const LineReader& read);

} // namespace sacache::ibacm
