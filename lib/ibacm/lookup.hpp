#pragma once

#include "ibacm/address_book.hpp"
#include "ibacm/options.hpp"
#include "ibacm/question.hpp"

namespace sacache::ibacm {

// One request on its way to its response: to a GID, to the cache, and from there to the agent or else the SA.
// The resolver's lock covers every call.
class Lookup : public Forwarded {
public:
    // Called by ibacm, on a thread of its own, with a MAD whose context is the ticket.
    using SaHandler = void (*)(acm_sa_mad*);

    Lookup(const Request& request, const LocalAddress& source, AddressBook& addresses, const Options& options);

    // For ibacm's thread, since it neither waits nor allocates. False if it has not responded.
    bool answer_at_once();

    // The rest is for a lookup that has come to rest in memory. No two have the same ticket.
    void begin(std::uint32_t ticket, SaHandler sa_handler);
    // Does all that can be done now. Call it again at due().
    void advance(Millis now);
    Millis due() const { return due_; }
    bool is_done() const { return stage_ == Stage::done; }
    bool lacks_gid() const { return !question_; }
    bool is_on(const Endpoint& endpoint) const { return endpoint_ == &endpoint; }

    // These only note what has happened, and make the lookup due.
    void neighbour_settled(const Neighbour& neighbour);
    void got_response(MadView response);
    void got_no_response();
    void agent_failed();

    // Responds with that status, unless that has been done, and lets go of the endpoint.
    void cancel(std::uint8_t status);

private:
    enum class Stage { start, awaiting_neighbour, neighbour_settled, ready, at_agent, at_sa, answered, done };

    bool find_gid();
    std::optional<ibv_path_record> find_in_cache();
    void start(Millis now);
    void ask(Millis now);
    bool ask_agent(Millis now);
    void ask_sa(Millis now);
    void enter(Stage stage, Millis due = 0);
    void respond(const Result& result);
    void finish(const Result& result);

    Request request_;
    Endpoint* endpoint_;
    Lane* lane_;
    int interface_;
    AddressBook* addresses_;
    const Options* options_;

    std::optional<Question> question_;
    Stage stage_ = Stage::start;
    Millis due_ = 0;
    Millis give_up_at_ = 0;
    std::uint32_t ticket_ = 0;
    SaHandler sa_handler_ = nullptr;
    Result result_;
    Millis busy_pause_ = 0;
    bool has_asked_ = false;
    bool asks_exactly_ = false;
    bool avoids_agent_ = false;
    bool has_responded_ = false;
};

} // namespace sacache::ibacm
