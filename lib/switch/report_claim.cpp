#include "switch/report_claim.hpp"

#include "base/guest.hpp"

namespace sacache {

void ReportClaim::claim(Guid port)
{
    constexpr Millis patience = 1'000;
    const Unobtrusive unobtrusive;
    const Held held(lock_);
    if (!held || link_.is_connected())
        return;

    const Millis deadline = precise_now() + patience;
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
    if (const Held held(lock_); held)
        link_.close();
}

void ReportClaim::after_fork_in_child()
{
    // Whichever thread held it is not in the child.
    lock_.release();
    link_.close();
}

} // namespace sacache
