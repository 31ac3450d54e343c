#include "agent/core/port_monitor.hpp"

#include <infiniband/verbs.h>
#include <sys/epoll.h>

namespace sacache {
namespace {

// With events, looking is only a safeguard.
constexpr Millis safeguard_interval = 10'000;
// One change raises several events, and sysfs follows them a little later.
constexpr Millis event_settling_time = 20;

} // namespace

PortMonitor::PortMonitor(EventLoop& loop, Device& device, const PortState& state, Changed changed)
    : loop_(loop), device_(device), state_(state), changed_(std::move(changed)), verbs_(nullptr, ibv_close_device),
      timer_(loop, [this] { look(); })
{
    open_verbs();
}

void PortMonitor::tick()
{
    if (loop_.now() >= next_look_ && !timer_.is_running())
        look();
}

void PortMonitor::open_verbs()
{
    ibv_device** devices = ibv_get_device_list(nullptr);
    if (!devices)
        return;
    for (ibv_device** device = devices; *device && !verbs_; ++device)
        if (std::strcmp(ibv_get_device_name(*device), state_.device) == 0)
            verbs_.reset(ibv_open_device(*device));
    ibv_free_device_list(devices);
    if (verbs_ && fcntl(verbs_->async_fd, F_SETFL, O_NONBLOCK) == 0)
        events_.emplace(loop_, verbs_->async_fd, EPOLLIN, [this](std::uint32_t) { read_events(); });
}

void PortMonitor::read_events()
{
    ibv_async_event event{};
    if (ibv_get_async_event(verbs_.get(), &event) != 0) {
        if (errno != EAGAIN && errno != EINTR) {
            events_.reset();
            verbs_.reset();
            timer_.start_in(0);
        }
        return;
    }
    // A port that went down and came back looks the same afterwards, but has lost its groups.
    const ibv_event_type type = event.event_type;
    if ((type == IBV_EVENT_CLIENT_REREGISTER || type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE ||
         type == IBV_EVENT_SM_CHANGE) &&
        event.element.port_num == state_.number)
        reregister_asked_ = true;
    had_event_ = true;
    ibv_ack_async_event(&event);
    timer_.start_in(event_settling_time);
}

void PortMonitor::look()
{
    next_look_ = has_events() ? loop_.now() + safeguard_interval : 0;
    auto seen = device_.state(state_, had_event_ ? PKeys::all : has_events() ? PKeys::none : PKeys::in_use);
    had_event_ = had_event_ && !seen;
    if (!seen) {
        // Failing to read the state, for lack of descriptors say, is no news of the port. Device finds a removal.
        seen = state_;
        next_look_ = 0;
    } else if (seen->guid != state_.guid) {
        seen = state_;
        seen->active = 0;
    }
    take(*seen, std::exchange(reregister_asked_, false));
}

void PortMonitor::take(const PortState& state, bool reregister)
{
    const char* cause = state.active != state_.active   ? (state.active ? "the port came up" : "the port went down")
                        : state.lid != state_.lid       ? "the port has a new LID"
                        : state.sm_lid != state_.sm_lid ? "there is a new SM"
                        : state.pkeys != state_.pkeys   ? "the port's P_Keys changed"
                        : state != state_               ? "the port's settings changed"
                        : reregister                    ? "the SM asked its clients to register again"
                                                        : nullptr;
    state_ = state;
    if (cause)
        changed_(state_, cause);
}

} // namespace sacache
