#pragma once

#include "base/helper_thread.hpp"
#include "base/lock.hpp"
#include "base/ready_signal.hpp"
#include "switch/plugin.hpp"
#include "switch/receive_queue.hpp"
#include "switch/report_claim.hpp"

#include <optional>

namespace sacache {

// What a program asks for in any of the three register calls.
struct Registration {
    int management_class = 0;
    // Bits of the methods below 64 that it wants unsolicited.
    std::uint64_t methods = 0;
    // The kernel puts its RMPP segments together.
    bool gets_whole_tables = false;
};

// One open umad descriptor on an InfiniBand port, with the switch between the program and the wire.
// port.cpp has its life and its sends; port_answers.cpp what plug-ins call; port_waiting.cpp its receives.
// A Port is reused but never freed, since a thread may still be inside a call when another closes it.
class alignas(64) Port final : Forwarder::Listener {
public:
    using AttachPlugins = void (*)(Port& port);

    // For the registry.
    void open(int id, const PortState& state, Mode mode, AttachPlugins attach_plugins);
    // Leaves the real descriptor open. False in a signal handler that interrupted us; the port is then lost.
    bool close();
    void stop_helpers_at_exit();
    void after_fork_in_child();
    Lock& lock() { return lock_; }

    // For the program. They mean what libibumad's do.
    int id() const { return id_.load(std::memory_order_relaxed); }
    void registering(const Registration& registration);
    // The agent's id or a negative errno, if a plug-in answers for the kernel.
    std::optional<int> stand_in(const Registration& registration);
    // The result of a registration with the kernel, which is undone if a plug-in has that id already.
    int unless_stood_in(int agent);
    void registered(int agent, const Registration& registration);
    int unregister(int agent);
    int send(int agent, void* umad, int length, int timeout_ms, int retries);
    int receive(void* umad, int* length, int timeout_ms);
    int poll(int timeout_ms);
    int watch_fd();

    // The rest is for plug-ins, and needs the lock.

    // The port owns it from then on. Null is ignored.
    void attach(Plugin* plugin);
    void attach_first(Plugin& plugin);
    Client& client() { return *client_; }
    bool is_simulated() const { return simulated_.load(std::memory_order_relaxed); }
    bool is_registered(std::uint32_t agent) const
    {
        return agent < agents_.size() && agents_[agent].management_class != 0;
    }
    bool is_sa_agent(std::uint32_t agent) const { return agents_[agent].management_class == UMAD_CLASS_SUBN_ADM; }
    bool gets_whole_tables(std::uint32_t agent) const { return agents_[agent].gets_whole_tables; }
    // The kernel drops the response to a send with no timeout; ibsim does not.
    bool expects_response(const Outgoing& request) const { return request.header.timeout_ms != 0 || is_simulated(); }

    // Hands a request of mad_size bytes to the agent. False if there is none to take it.
    bool forward(Plugin& plugin, const Outgoing& request, MessageType type, std::uint32_t flags = 0,
                 std::uint64_t token = 0, std::uint64_t serial = 0);

    // The ways to end a request that was taken. respond() fills in the TID, and is false if memory is short.
    bool respond(const Outgoing& request, Arrival arrival, Bytes response);
    void time_out(const Outgoing& request);
    void resend(const Outgoing& request);

    // To build a MAD in place: reserve it in the inbox, then hand it to one of these two.
    ReceiveQueue& queue() { return queue_; }
    [[gnu::always_inline]] void respond(const Outgoing& request, Arrival arrival, MadBuffer& response)
    {
        const std::uint32_t agent = request.header.agent_id;
        write_response_header(response.header, agent, request.header.addr, arrival.sl, arrival.path_bits,
                              response.length);
        set_tid(response.mad(), agents_[agent].kernel_tid, request.mad.tid());
        deliver(response);
    }
    [[gnu::always_inline]] void deliver(MadBuffer& buffer)
    {
        queue_.push(buffer);
        if (somebody_may_wait()) [[unlikely]]
            announce();
    }

private:
    struct Agent {
        // Zero while the id is free.
        std::uint8_t management_class = 0;
        bool gets_whole_tables = false;
        // The upper half of its TIDs, as last seen on the wire.
        std::uint32_t kernel_tid = 0;
    };
    struct TransactionOf {
        using type = std::uint64_t;
        type operator()(const Pending& request) const { return request.transaction; }
    };
    using PendingSet =
        boost::intrusive::multiset<Pending,
                                   boost::intrusive::member_hook<Pending, Pending::Hook, &Pending::transaction_link>,
                                   boost::intrusive::key_of_value<TransactionOf>>;
    enum class Offer { pass, taken, duplicate };
    enum class Ready { queue, wire, nothing, interrupted, ask_the_wire };
    struct Sleep;

    static std::uint64_t transaction_of(const Outgoing& request)
    {
        return std::uint64_t{request.header.agent_id} << 32 | request.mad.tid();
    }
    bool is_claimed(std::uint8_t management_class) const
    {
        return claimed_classes_[management_class].load(std::memory_order_relaxed);
    }
    Offer offer(const Outgoing& outgoing);
    void cancel_pending(std::optional<std::uint32_t> agent);
    void stop_helpers();

    void answered(Forwarded& request, const Message& reply) override;
    void abandoned(Forwarded& request, bool sent) override;
    void timed_out(Forwarded& request) override;
    template <class End>
    void end_pending(Forwarded& request, End end);

    bool somebody_may_wait() const { return sleepers_ != 0 || ready_.is_watched(); }
    void announce();
    int take(void* umad, int& length);
    int receive_slowly(void* umad, int* length, int timeout_ms);
    int read_wire(void* umad, int* length, int timeout_ms);
    void observe(const ib_user_mad_t& header, MadView mad);
    Ready await(Millis deadline);
    Sleep plan_sleep(Millis deadline);
    Ready sleep(Sleep& plan) const;
    bool start_helper(HelperThread& helper, HelperThread::Body step);
    bool start_pump();
    bool start_relay();
    void pump_step();
    void relay_step();

    Lock lock_;
    // Threads inside await(). One that is cancelled there stays counted, which costs a needless signal and no more.
    unsigned sleepers_ = 0;
    // The program is an SA itself, or cannot be woken.
    bool bypassed_ = false;
    std::atomic<bool> simulated_{false};
    // Negative while the port is closed.
    std::atomic<int> id_{-1};
    boost::intrusive::slist<Plugin, boost::intrusive::cache_last<true>> plugins_;
    PendingSet pending_;
    ReceiveQueue queue_;
    ReadySignal ready_;
    std::array<std::atomic<bool>, 256> claimed_classes_{};
    std::array<Agent, UMAD_CA_MAX_AGENTS> agents_;
    std::optional<Client> client_;
    std::optional<Forwarder> forwarder_;

    // Counts opens and closes, so that a sleeper can tell that its port has gone.
    unsigned incarnation_ = 0;
    // Reads the agent's answers where no thread of the program will.
    HelperThread pump_;
    // Carries ibsim's MADs to the inbox, since its descriptors cannot be polled beside others.
    HelperThread relay_;
    ReportClaim report_claim_;
    // A bit for each agent that the kernel does not know.
    std::atomic<std::uint32_t> stood_in_{0};
};

} // namespace sacache
