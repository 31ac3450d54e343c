#include "agent/core/log.hpp"

#include "base/text/text.hpp"

#include <cstdio>
#include <cstdlib>
#include <sys/stat.h>
#include <unistd.h>

namespace sacache {
namespace {

// The variable is inherited, so it counts only if it names our standard error.
bool writes_to_journal()
{
    const char* stream = std::getenv("JOURNAL_STREAM");
    struct stat file;
    return stream && fstat(STDERR_FILENO, &file) == 0 && stream == fmt::format("{}:{}", file.st_dev, file.st_ino);
}

} // namespace

void write_log(LogPriority priority, fmt::string_view format, fmt::format_args arguments) noexcept
{
    try {
        // The journal names the program itself.
        const std::string prefix = writes_to_journal() ? fmt::format("<{}>", static_cast<int>(priority)) : "sacache: ";
        std::fprintf(stderr, "%s%s\n", prefix.c_str(), printable(fmt::vformat(format, arguments)).c_str());
    } catch (const std::exception& error) {
        std::fprintf(stderr, "sacache: cannot write a message: %s\n", error.what());
    }
}

} // namespace sacache
