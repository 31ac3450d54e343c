#include "agent/warm/sa_trust.hpp"

#include "agent/core/log.hpp"
#include "base/text/text_file.hpp"
#include "mad/node_record.hpp"

#include <nlohmann/json.hpp>

namespace sacache {
namespace {

constexpr Millis usual_table_time = 1'000;
constexpr Millis pause_between_probes = 5'000;
constexpr Millis drops_remembered_for = 15 * 60'000;

} // namespace

std::uint64_t read_sa_key(const std::string& path)
{
    const auto key = parse_number(read_secret(path));
    // The message leaves out what was found, which may be the key.
    if (!key || *key == 0)
        throw InputError(printable(path) + ": expected the SA key, a number other than 0, in decimal or after 0x");
    return *key;
}

void SaTrust::reconfigured()
{
    const std::string& path = port_.config().sa_key_file;
    drops_until_ = {};
    key_problem_.clear();
    std::uint64_t key = 0;
    try {
        key = path.empty() ? 0 : read_sa_key(path);
    } catch (const InputError& error) {
        key_problem_ = error.what();
        log_warning("{}: no SA key is used: {}", port_.name(), key_problem_);
    }
    has_key_ = key != 0;
    port_.set_sa_key(key);
}

std::string SaTrust::explain_drops(bool with_key) const
{
    const std::string drops = "the SA drops queries for nodes and for whole tables";
    if (has_key())
        return drops + (with_key ? " (is the key in sa_key_file the SA's?)"
                                 : " without its key, which is used only for root and the agent's owner");
    return drops + " without its key (" + (key_problem_.empty() ? "set sa_key_file" : key_problem_) + ')';
}

void SaTrust::describe(nlohmann::json& port) const
{
    if (drops_queries(true))
        port["sa_key"] = explain_drops(true);
    else if (!port_.config().sa_key_file.empty())
        port["sa_key"] = has_key() ? "in use" : "not used: " + key_problem_;
}

TrustProbe::TrustProbe(SaTrust& trust, bool with_key, std::function<void()> on_drops)
    : trust_(trust), port_(trust.port_), with_key_(with_key), on_drops_(std::move(on_drops)),
      call_(port_.sa(), Reason::warm), timer_(port_.loop(), [this] { ask_for_path([this] { ask_for_node(); }); })
{
}

void TrustProbe::start()
{
    call_.cancel();
    timer_.start_in(usual_table_time);
}

void TrustProbe::cancel()
{
    call_.cancel();
    timer_.cancel();
}

void TrustProbe::ask_for_path(const std::function<void()>& then)
{
    const PortState& port = port_.state();
    const SaRequest request{.mad = PathQuery().from(port.gid()).to(port.gid()).request(UMAD_METHOD_GET),
                            .route = port.default_route(),
                            .timeout = 1'000,
                            .budget = 1'000,
                            .retry_when_busy = false};
    call_.start(request, [this, then](const SaReply& reply) {
        const bool is_prompt = reply.is_answered() && reply.mad.status() != UMAD_STATUS_BUSY;
        is_prompt ? then() : timer_.start_in(pause_between_probes);
    });
}

void TrustProbe::ask_for_node()
{
    const SaPacket query = make_node_query(port_.state().lid);
    // Three tries.
    const SaRequest request{.mad = with_key_ ? port_.with_sa_key(query) : query,
                            .route = port_.state().default_route(),
                            .timeout = 250,
                            .budget = 1'700,
                            .retry_when_busy = false};
    call_.start(request, [this](const SaReply& reply) {
        if (reply.error != -ETIMEDOUT)
            return;
        ask_for_path([this] {
            trust_.drops_until_[with_key_ && trust_.has_key()] = port_.loop().now() + drops_remembered_for;
            on_drops_();
        });
    });
}

} // namespace sacache
