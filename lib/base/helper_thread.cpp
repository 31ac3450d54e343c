#include "base/helper_thread.hpp"

#include "base/thread_guards.hpp"

#include <cstring>

namespace sacache {

constexpr char helper_thread_name[] = "sacache-helper";

bool HelperThread::start(Body step, void* argument)
{
    if (state_ != State::none)
        return is_running();
    const ErrnoCancelGuard errno_guard;
    const SignalsBlocked blocked;
    step_ = step;
    argument_ = argument;
    state_ = State::running;
    if (pthread_create(&thread_, nullptr, run, this) != 0)
        state_ = State::none;
    return is_running();
}

void* HelperThread::run(void* argument)
{
    const auto& self = *static_cast<const HelperThread*>(argument);
    pthread_setname_np(pthread_self(), helper_thread_name);
    while (self.is_running())
        self.step_(self.argument_);
    return nullptr;
}

bool HelperThread::is_current()
{
    char name[16] = {};
    return pthread_getname_np(pthread_self(), name, sizeof name) == 0 && std::strcmp(name, helper_thread_name) == 0;
}

void HelperThread::rest()
{
    sem_wait(&work_);
}

bool HelperThread::dismiss()
{
    if (!is_running())
        return false;
    state_ = State::dismissed;
    wake();
    return true;
}

void HelperThread::join()
{
    const ErrnoCancelGuard errno_guard;
    pthread_join(thread_, nullptr);
    state_ = State::none;
}

} // namespace sacache
