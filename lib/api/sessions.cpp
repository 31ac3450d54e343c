#include "api/sessions.hpp"

#include "api/session.hpp"
#include "base/thread_guards.hpp"

#include <cstdlib>

namespace sacache {
namespace {

constinit Lock sessions_lock;
constinit bool sessions_locked_for_fork = false;
constinit Session* first_session = nullptr;

} // namespace

void Sessions::add(Session& session)
{
    // Outside our lock, which the handlers take while the C library holds its own.
    static constinit pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;
    pthread_once(&fork_handlers, [] {
        pthread_atfork(
            before_fork, [] { after_fork(false); }, [] { after_fork(true); });
    });
    const LockGuard held(sessions_lock);
    session.next_ = std::exchange(first_session, &session);
}

void Sessions::remove(Session& session)
{
    const LockGuard held(sessions_lock);
    for (Session** link = &first_session; *link; link = &(*link)->next_)
        if (*link == &session) {
            *link = session.next_;
            return;
        }
}

void Sessions::keep_off_simulator_at_exit()
{
    static constinit std::atomic<bool> is_arranged{false};
    if (!is_arranged.exchange(true))
        std::atexit([] {
            const LockGuard held(sessions_lock);
            for (Session* session = first_session; session; session = session->next_)
                if (const LockGuard session_held(session->lock()); session_held)
                    session->keep_off_simulator();
        });
}

// With every lock taken, the child inherits no half-made change.
void Sessions::before_fork()
{
    const bool locked = sessions_lock.acquire();
    sessions_locked_for_fork = locked;
    for (Session* session = first_session; session; session = session->next_)
        session->locked_for_fork_ = session->lock().acquire();
}

void Sessions::after_fork(bool in_child)
{
    const ErrnoCancelGuard errno_guard;
    for (Session* session = first_session; session; session = session->next_)
        if (std::exchange(session->locked_for_fork_, false)) {
            if (in_child)
                session->after_fork_in_child();
            session->lock().release();
        }
    if (sessions_locked_for_fork)
        sessions_lock.release();
}

} // namespace sacache
