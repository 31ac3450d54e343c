#pragma once

#include "base/errno_slot.hpp"
#include "base/fork_safe.hpp"
#include "base/helper_thread.hpp"
#include "base/ready_signal.hpp"
#include "client/repeated_path.hpp"
#include "client/resolver.hpp"
#include "switch/plugin.hpp"
#include "switch/receive_queue.hpp"
#include "switch/report_claim.hpp"
#include "umad/transport.hpp"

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
// port.cpp has its life and its sends, port_answers.cpp what plug-ins call, port_waiting.cpp its receives, and
// port_registrations.cpp its MAD agents.
// A Port is reused but never freed, since a thread may still be inside a call when another closes it.
class alignas(64) Port final : public ForkSafe {
public:
    using AttachPlugins = void (*)(Port& port);

    // For the registry.
    void open(int id, const PortState& state, Mode mode, AttachPlugins attach_plugins);
    // Leaves the real descriptor open. False in a signal handler that interrupted us; the port is then lost.
    bool close();

    // For the program. They mean what libibumad's do.
    const Transport& transport() const { return *transport_.load(std::memory_order_relaxed); }
    int id() const { return id_.load(std::memory_order_relaxed); }
    // `register_with_kernel` takes the port's id. It and this return the MAD agent's id, or a negative number.
    template <class Call>
    int register_agent(const Registration& registration, Call register_with_kernel)
    {
        const auto taken = offer_registration(registration);
        return registered(taken ? *taken : register_with_kernel(id()), taken.has_value(), registration);
    }
    int unregister(int agent);
    int send(int agent, void* umad, int length, int timeout_ms, int retries);
    int receive(void* umad, int* length, int timeout_ms);
    int poll(int timeout_ms);
    int watch_fd();

    // The rest is for plug-ins, and needs the lock.

    // The port owns it from then on. Null is ignored.
    void attach(Plugin* plugin);
    void attach_first(Plugin& plugin);
    Client& client() { return resolver_->client(); }
    bool is_registered(std::uint32_t agent) const
    {
        return agent < agents_.size() && agents_[agent].management_class != 0;
    }
    bool is_sa_agent(std::uint32_t agent) const { return agents_[agent].management_class == UMAD_CLASS_SUBN_ADM; }
    bool gets_whole_tables(std::uint32_t agent) const { return agents_[agent].gets_whole_tables; }
    // The kernel drops the response to a send with no timeout.
    bool expects_response(const Outgoing& request) const
    {
        return request.header.timeout_ms != 0 || !transport().traits().tracks_requests;
    }

    // Sends a request of mad_size bytes through the resolver. `pass` leaves it to the wire.
    Plugin::Verdict submit(const Outgoing& request, const std::optional<MembershipChange>& change = {});

    // `plugin` has answered `request` from the cache under `plan`. If no other plug-in comes before it, the port
    // answers the path queries that repeat this one by itself.
    void repeat_hit(const Plugin& plugin, const Outgoing& request, const Client::Plan& plan);

    // The ways to end a request that was taken. respond() fills in the TID, and is false if memory is short.
    bool respond(const Outgoing& request, Bytes response);
    void time_out(const Outgoing& request);
    void resend(const Outgoing& request);

    // To build a MAD in place: reserve it in the receive queue, then hand it to one of these two.
    ReceiveQueue& queue() { return queue_; }
    [[gnu::always_inline]] void respond(const Outgoing& request, MadBuffer& response)
    {
        const std::uint32_t agent = request.header.agent_id;
        write_response_header(response.header, agent, request.header.addr, response.length);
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
    struct MadAgent {
        // Zero while the id is free.
        std::uint8_t management_class = 0;
        bool gets_whole_tables = false;
        // A plug-in has taken the registration, and the kernel does not know it.
        bool is_taken = false;
        // The upper half of its TIDs, as last seen on the wire.
        std::uint32_t kernel_tid = 0;
    };
    // A program's request in the resolver. It is made with new, and deletes itself when it ends.
    struct Pending final : Request {
        Pending(Port& on, const Outgoing& request);
        Outgoing outgoing() const { return {header, MadView(submission.mad)}; }
        void use_wire() override;
        void on_end(const SaReply& reply) override;
        // Deletes it, unless it is a counted change whose response will come.
        void follow_on_wire();

        Port& port;
        ib_user_mad_t header;
        // The MAD agent and the TID: the kernel refuses a second request in flight with the same two.
        std::uint64_t transaction;
        bool is_on_wire = false;
        SetHook link;
    };
    using PendingSet = SortedBy<Pending, &Pending::link, &Pending::transaction>;
    enum class Offer { pass, taken, duplicate };
    enum class Ready { queue, wire, nothing, interrupted, ask_the_wire };
    struct Sleep;

    static std::uint64_t transaction_of(const Outgoing& request)
    {
        return std::uint64_t{request.header.agent_id} << 32 | request.mad.tid();
    }
    // The same for the request log, where it must not be zero.
    static std::uint64_t logged_transaction_of(const Outgoing& request) { return ~transaction_of(request); }
    bool is_claimed(std::uint8_t management_class) const
    {
        return claimed_classes_[management_class].load(std::memory_order_relaxed);
    }
    std::optional<int> offer_registration(const Registration& registration);
    int registered(int agent, bool by_plugin, const Registration& registration);
    bool repeats_hit(const ib_user_mad_t& request) const;
    bool answer_repeated(const ib_user_mad_t& request);
    // Call it whenever a condition of repeat_hit() ends, or the response's header changes.
    void stop_repeating() { repeating_agent_.store(no_agent, std::memory_order_relaxed); }
    void bypass()
    {
        bypassed_ = true;
        stop_repeating();
    }
    int send_slowly(int agent, void* umad, int length, int timeout_ms, int retries);
    Offer offer(const Outgoing& outgoing);
    void count_passed(const Outgoing& request, bool was_given_back);
    void cancel_pending(std::optional<std::uint32_t> agent = {});
    void after_fork_in_child() override;

    bool somebody_may_wait() const { return sleepers_ != 0 || ready_.is_watched(); }
    void announce();
    int take(void* umad, int& length);
    int receive_queued(void* umad, int* length, int timeout_ms);
    int receive_slowly(void* umad, int* length, int timeout_ms);
    int read_wire(void* umad, int* length, int timeout_ms);
    void observe(const ib_user_mad_t& header, MadView mad);
    Ready await(Millis deadline);
    Sleep plan_sleep(Millis deadline);
    Ready sleep(Sleep& plan) const;
    Forwarder& forwarder() { return resolver_->forwarder(); }
    bool start_pump();
    void pump_step();

    // Threads inside await(). One that is cancelled there stays counted, which costs a needless signal and no more.
    unsigned sleepers_ = 0;
    // The program is an SA itself, or cannot be woken. Only bypass() sets it.
    bool bypassed_ = false;
    // The MAD agent whose last hit may be repeated. No int equals no_agent.
    static constexpr std::int64_t no_agent = INT64_MIN;
    std::atomic<std::int64_t> repeating_agent_{no_agent};
    // That request's address and its MAD's headers, without the flow label and the TID.
    static constexpr std::size_t address_at = offsetof(ib_user_mad_t, addr), mad_at = sizeof(ib_user_mad_t);
    BytePattern<address_at, address_at + 16, mad_at - 8, mad_at + 16, mad_at + 32, mad_at + 40> repeated_envelope_;
    RepeatedPath repeated_path_;
    ErrnoSlot errno_;
    std::atomic<const Transport*> transport_{nullptr};
    // Negative while the port is closed.
    std::atomic<int> id_{-1};
    boost::intrusive::slist<Plugin, boost::intrusive::cache_last<true>> plugins_;
    // What the agent has to answer.
    PendingSet pending_;
    ReceiveQueue queue_;
    ReadySignal ready_;
    std::array<std::atomic<bool>, 256> claimed_classes_{};
    std::array<MadAgent, UMAD_CA_MAX_AGENTS> agents_;
    std::optional<Resolver> resolver_;
    // The counted joins and leaves that are on the wire.
    PendingSet followed_;

    // Counts opens and closes, so that a sleeper can tell that its port has gone.
    unsigned incarnation_ = 0;
    // Reads the agent's answers where no thread of the program will.
    HelperThread pump_;
    ReportClaim report_claim_;
};

} // namespace sacache
