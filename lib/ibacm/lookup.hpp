#pragma once

#include "ibacm/address_book.hpp"
#include "ibacm/options.hpp"
#include "ibacm/question.hpp"

namespace sacache::ibacm {

// One request on its way to its response: to a GID, to the cache, and from there to the agent or else the SA.
// The provider's lock covers every call.
class Lookup {
public:
    // Called by ibacm, on a thread of its own, with a MAD whose context is the Port.
    using SaHandler = void (*)(acm_sa_mad*);

    Lookup(const Request& request, const LocalAddress& source, AddressBook& addresses, const Options& options);

    // For ibacm's thread, since it neither waits nor allocates. False if it has not responded.
    bool answer_at_once();

    // The rest is for a lookup that has its final place in memory.
    void begin(SaHandler sa_handler) { sa_handler_ = sa_handler; }
    // Does all that can be done now. Call it again at due().
    void advance(Millis now);
    Millis due() const { return due_; }
    bool is_done() const { return stage_ == Stage::done; }
    bool lacks_gid() const { return !question_; }
    bool is_on(const Endpoint& endpoint) const { return endpoint_ == &endpoint; }

    // It only notes what has happened, and makes the lookup due.
    void neighbour_settled(const Neighbour& neighbour);

    // Responds with that status, unless that has been done, and lets go of the endpoint.
    void cancel(std::uint8_t status);

private:
    enum class Stage { start, awaiting_neighbour, neighbour_settled, ready, asking, answered, done };
    struct Fetch final : OwnRequest {
        explicit Fetch(Lookup& of) : lookup(of) {}
        int transmit(const SaRequest& request, Millis timeout) override;
        void on_end(const SaReply& reply) override;

        Lookup& lookup;
    };

    bool find_gid();
    std::optional<ibv_path_record> find_in_cache();
    void start(Millis now);
    void ask(Millis now);
    std::optional<QueryKey> key_for_agent(bool& refreshes);
    void enter(Stage stage, Millis due = 0);
    void respond(const Result& result);
    void finish(const Result& result);

    Request request_;
    Endpoint* endpoint_;
    Resolver* resolver_;
    int interface_;
    AddressBook* addresses_;
    const Options* options_;

    std::optional<Question> question_;
    Stage stage_ = Stage::start;
    Millis due_ = 0;
    Millis give_up_at_ = 0;
    std::unique_ptr<Fetch> fetch_;
    SaHandler sa_handler_ = nullptr;
    Result result_;
    bool has_asked_ = false;
    bool asks_exactly_ = false;
    bool has_responded_ = false;
};

} // namespace sacache::ibacm
