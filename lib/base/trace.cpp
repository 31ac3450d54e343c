#include "base/trace.hpp"

#include "base/fd.hpp"
#include "base/thread_guards.hpp"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/uio.h>

namespace sacache {
namespace {

// A closed pipe or a file size limit must not signal the program.
void write_without_signal(int fd, const iovec& line)
{
    const SignalsBlocked blocked;
    if (writev(fd, &line, 1) >= 0 || (errno != EPIPE && errno != EFBIG))
        return;
    sigset_t raised;
    sigemptyset(&raised);
    sigaddset(&raised, errno == EPIPE ? SIGPIPE : SIGXFSZ);
    const timespec no_wait{};
    sigtimedwait(&raised, nullptr, &no_wait);
}

} // namespace

void trace(const char* format, ...)
{
    const char* target = secure_getenv("SACACHE_LOG");
    if (!target || !*target || std::strcmp(target, "0") == 0)
        return;
    const ErrnoCancelGuard errno_guard;

    char line[512];
    std::size_t length = std::snprintf(line, sizeof line, "sacache[%d]: ", getpid());
    va_list arguments;
    va_start(arguments, format);
    length += std::max(0, std::vsnprintf(line + length, sizeof line - length, format, arguments));
    va_end(arguments);
    length = std::min(length, sizeof line - 1);
    line[length++] = '\n';

    if (!std::strchr(target, '/'))
        write_without_signal(STDERR_FILENO, {line, length});
    else if (const Fd file{openat(AT_FDCWD, target, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644)})
        write_without_signal(file.get(), {line, length});
}

} // namespace sacache
