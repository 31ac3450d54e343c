#pragma once

#include "base/clock.hpp"
#include "base/random.hpp"
#include "base/sorted_by.hpp"
#include "mad/port_state.hpp"
#include "mad/sa_mad.hpp"

namespace sacache {

struct SaRequest {
    // The engine sets its TID.
    SaPacket mad{};
    // Empty for the default route.
    Route route;
    // Before it is sent again.
    Millis timeout = 1'000;
    // For all tries, and for waiting in the queue.
    Millis budget = 7'000;
    // Lanes take turns, so that one client's flood delays no other.
    std::uint64_t lane = 0;
    bool retry_when_busy = true;
    // For a request that must not take effect twice.
    bool send_only_once = false;
    // The timeout doubles with each try, and each try waits for its turn.
    bool backs_off = true;
    // It is made for a caller who could send it on the wire, so it must fare no worse: it does not back off, and it
    // ends with -EAGAIN, unsent, once more waiting for its turn could make it late.
    bool for_caller = false;
};

struct SaReply {
    // Zero if the SA answered. -ETIMEDOUT if it did not, though it may have acted. Otherwise why the send failed.
    int error = 0;
    // Of an answer. The MAD has at least sa_header_size bytes, and lasts for the callback.
    MadView mad{Bytes{}};
    ib_mad_addr_t from{};
    // When it was first sent, on the coarse clock, and how often.
    Millis asked_at = 0;
    unsigned times_sent = 0;

    bool is_answered() const { return error == 0; }
    bool is_unsendable() const { return error != 0 && error != -ETIMEDOUT; }
    bool succeeded() const { return is_answered() && mad.status() == 0; }
};

class SaEngine;

// One request to the SA, from its start to its reply. Destroying it cancels it.
class SaTransaction {
public:
    SaTransaction() = default;
    SaTransaction(const SaTransaction&) = delete;
    SaTransaction& operator=(const SaTransaction&) = delete;

    bool is_pending() const { return engine_ != nullptr; }
    bool was_sent() const { return times_sent_ > 0; }
    void cancel();

protected:
    ~SaTransaction() { cancel(); }

    // With the TID of the latest try.
    const SaRequest& request() const { return request_; }

    // Puts one try on the wire, where its response is of use for `timeout`. Returns zero or a negative errno.
    virtual int transmit(const SaRequest& request, Millis timeout) = 0;
    // Called once for each start, unless it is cancelled. It may destroy the transaction.
    virtual void on_reply(SaReply reply) = 0;

private:
    friend class SaEngine;
    SaEngine* engine_ = nullptr;
    SaRequest request_;
    std::uint32_t serial_ = 0;
    std::uint64_t lane_ = 0;
    Millis deadline_ = 0;
    Millis due_ = 0;
    Millis started_at_ = 0;
    Millis sent_at_ = 0;
    unsigned times_sent_ = 0;
    int send_error_ = 0;
    bool is_in_window_ = false;
    SetHook serial_link_;
    SetHook due_link_;
    SetHook queue_link_;
};

// Runs the transactions of one port: their TIDs, deadlines and retries. It bounds how many are at the SA, and backs off
// when the SA is busy or silent. It does no I/O, allocates nothing and reads no clock: its owner passes in responses
// and the time, and calls advance() at next_due().
class SaEngine {
public:
    explicit SaEngine(std::uint32_t max_outstanding) { set_max_outstanding(max_outstanding); }
    void set_max_outstanding(std::uint32_t count) { window_ = max_outstanding_ = count; }

    // It replaces an earlier start of that transaction, and never calls on_reply() itself.
    void start(SaTransaction& transaction, const SaRequest& request, Millis now);
    // The same, but the first send is left to advance().
    void enqueue(SaTransaction& transaction, const SaRequest& request, Millis now);
    // A response from the SA, or a send that has come back with a status.
    void received(const ib_user_mad_t& header, MadView mad, Millis now);
    // One more caller waits for the reply, who would have sent the request now, and again after each `timeout`.
    void add_waiter(SaTransaction& transaction, Millis deadline, Millis timeout, Millis now);
    void advance(Millis now);
    Millis next_due() const;
    bool is_idle() const { return by_serial_.empty(); }

private:
    friend class SaTransaction;

    void wait_for_turn(SaTransaction& transaction, Millis now);
    bool can_wait_longer(const SaTransaction& transaction, Millis now) const;
    void send_queued(Millis now);
    void send(SaTransaction& transaction, Millis now);
    void expire(SaTransaction& transaction, Millis now);
    void retry_later(SaTransaction& transaction, Millis now);
    void set_due(SaTransaction& transaction, Millis due);
    void leave_window(SaTransaction& transaction);
    void shrink_window();
    static void finish(SaTransaction& transaction, SaReply reply);

    SortedBy<SaTransaction, &SaTransaction::serial_link_, &SaTransaction::serial_> by_serial_;
    SortedBy<SaTransaction, &SaTransaction::due_link_, &SaTransaction::due_> by_due_;
    SortedBy<SaTransaction, &SaTransaction::queue_link_, &SaTransaction::lane_> queue_;
    std::uint64_t last_lane_ = 0;
    Jitter jitter_;
    std::uint32_t last_serial_ = random_word();

    std::uint32_t max_outstanding_ = 0;
    // Halved when the SA is busy or silent, and raised by one for each answer.
    std::uint32_t window_ = 0;
    std::uint32_t outstanding_ = 0;
    std::uint32_t outstanding_for_callers_ = 0;
    Millis busy_pause_ = 0;
    Millis paused_until_ = 0;
    // Of the latest answer.
    Millis answered_at_ = -forever;
    Millis latency_ = 0;
};

} // namespace sacache
