#include "switch/report_claim.hpp"

#include "base/thread_guards.hpp"

namespace sacache {

void ReportClaim::claim(Guid port)
{
    constexpr Millis timeout = 1'000;
    const ErrnoCancelGuard errno_guard;
    const LockGuard held(lock_);
    if (!held || link_.is_connected())
        return;

    const Millis deadline = precise_now() + timeout;
    Hello hello{.port = port};
    copy_text(hello.program, program_invocation_short_name);
    Message reply;
    if (link_.connect(RunDirectory(), false, deadline) &&
        link_.send_until({MessageType::hello, 0, bytes_of(hello)}, deadline) &&
        link_.send_until({MessageType::yield_reports, 1}, deadline))
        link_.receive_until(reply, deadline);
}

void ReportClaim::release()
{
    if (const LockGuard held(lock_); held)
        link_.close();
}

void ReportClaim::after_fork_in_child()
{
    // Whichever thread held it is not in the child.
    lock_.release();
    link_.close();
}

} // namespace sacache
