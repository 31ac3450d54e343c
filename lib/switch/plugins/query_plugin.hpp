#pragma once

#include "mad/request_shape.hpp"
#include "switch/port.hpp"

namespace sacache {

// Answers Get and GetTable of one attribute from the table, and forwards the misses to the agent.
class QueryPlugin final : public Plugin {
public:
    explicit QueryPlugin(std::uint16_t attribute) : Plugin(UMAD_CLASS_SUBN_ADM, attribute) {}

    Verdict offer(Port& port, const Outgoing& outgoing) override;

private:
    bool learn_shape(Client& client, const Outgoing& outgoing);
    Verdict miss(Port& port, const Outgoing& outgoing);

    RequestShape shape_;
    Client::Plan plan_;
    KeyMaker keys_;
};

} // namespace sacache
