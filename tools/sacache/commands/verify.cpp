#include "base/random.hpp"
#include "commands.hpp"
#include "inspect/direct_sa.hpp"
#include "path_text.hpp"
#include "tables.hpp"

#include <random>
#include <thread>

namespace sacache {
namespace {

// The agent may have dropped it, on a notice, since it was read.
bool is_still_cached(const Tables& tables, Guid port, const CacheEntry& claim)
{
    MappedCache<MappedFile> cache;
    if (!cache.open(tables.directory().path(), port))
        return true;
    const auto is_same = [&](const Answer& answer) { return records_of(cache, answer) == claim.records; };
    Answer answer;
    bool found = cache.find(claim.key, -forever, answer);
    if (!found || is_same(answer))
        return found;
    // A replica hides an exact answer to the same query.
    found = false;
    cache.for_each_answer(
        [&](const QueryKey& key, const Answer& exact) { found |= key == claim.key && is_same(exact); });
    return found;
}

nlohmann::json record_fields(const QueryKey& key, const RecordWords& record)
{
    if (key.is_path())
        return path_json(record);
    const auto group = load<umad_sa_mcmember_record>(record.data());
    nlohmann::json fields;
    fields["mlid"] = to_hex(be16toh(group.mlid), 4);
    fields["qkey"] = to_hex(be32toh(group.qkey), 8);
    fields["pkey"] = to_hex(be16toh(group.pkey), 4);
    fields["sl"] = be32toh(group.sl_flow_hop) >> 28;
    fields["mtu"] = mtu_bytes(umad_sa_get_rate_mtu_or_life(group.mtu));
    fields["rate_gbps"] = rate_gbps(umad_sa_get_rate_mtu_or_life(group.rate));
    return fields;
}

// Each is {"field", "cached", "sa"}. Empty if the SA says the same.
nlohmann::json changes_from(const CacheEntry& claim, MadView response)
{
    nlohmann::json changes = nlohmann::json::array();
    const auto note = [&](const std::string& name, const nlohmann::json& cached, const nlohmann::json& fresh) {
        if (cached != fresh)
            changes.push_back({{"field", name}, {"cached", cached}, {"sa", fresh}});
    };
    if (response.record_count() == 0) {
        const bool is_unknown = response.status() == 0 || response.status() == sa_status(UMAD_SA_STATUS_NO_RECORDS);
        note("answer", "present", is_unknown ? "no such record" : "error " + to_hex(response.status(), 4));
        return changes;
    }
    const std::size_t size = response.record_size();
    const std::size_t cached_count = claim.size / size;
    note("records", cached_count, response.record_count());
    for (std::size_t i = 0; i < std::min(cached_count, response.record_count()); ++i) {
        const Bytes cached(reinterpret_cast<const std::uint8_t*>(claim.records.data()) + i * size, size);
        const Bytes fresh = response.data().subspan(i * size, size);
        if (std::ranges::equal(cached, fresh))
            continue;
        const auto fields_of = [&](Bytes bytes) {
            RecordWords record{};
            std::memcpy(record.data(), bytes.data(), std::min(bytes.size(), sizeof record));
            return record_fields(claim.key, record);
        };
        const std::string prefix = cached_count > 1 ? fmt::format("record {}: ", i + 1) : "";
        const std::size_t before = changes.size();
        const nlohmann::json cached_fields = fields_of(cached);
        const nlohmann::json fresh_fields = fields_of(fresh);
        for (const auto& entry : cached_fields.items())
            note(prefix + entry.key(), entry.value(), fresh_fields[entry.key()]);
        if (changes.size() == before)
            note(prefix + "bytes", fmt::format("{:02x}", fmt::join(cached, "")),
                 fmt::format("{:02x}", fmt::join(fresh, "")));
    }
    return changes;
}

class Verification {
public:
    std::optional<std::uint64_t> sample;
    std::optional<std::uint64_t> rate;
    Millis timeout = 2'000;

    void check(const Tables& tables, const Cache& cache)
    {
        // What some caller could be served now; or, if the agent has gone, all that it left.
        const Millis now = coarse_now();
        const Millis oldest = cache.is_live(now) ? now - cache.settings().policy.max_served_age() : -forever;
        std::vector<CacheEntry> claims = all_entries(cache);
        std::erase_if(claims, [&](const CacheEntry& claim) { return claim.asked_at <= oldest; });
        entries_ += claims.size();
        if (sample && *sample < claims.size()) {
            std::shuffle(claims.begin(), claims.end(), std::mt19937_64(random_word()));
            claims.resize(*sample);
        }
        if (claims.empty())
            return;

        const PortState& port = cache.settings().port;
        DirectSa sa(port.guid);
        const std::chrono::nanoseconds gap(1'000'000'000 / rate.value_or(1'000));
        auto next = std::chrono::steady_clock::now();
        constexpr int max_silences_in_a_row = 3;
        int silences = 0;
        for (const CacheEntry& claim : claims) {
            if (silences == max_silences_in_a_row) {
                ++unanswered_;
                continue;
            }
            std::this_thread::sleep_until(next);
            next = std::max(next + gap, std::chrono::steady_clock::now());
            const auto changes = compare(sa, claim);
            silences = changes ? 0 : silences + 1;
            ++(changes ? checked_ : unanswered_);
            if (changes && claim.generation) {
                ++published_;
                published_age_ = std::max(published_age_, now - claim.asked_at);
            }
            if (changes && !changes->empty() && is_still_cached(tables, port.guid, claim))
                record_difference(port, claim, *changes);
        }
    }

    bool is_empty() const { return entries_ == 0; }
    bool passed() const { return differences_.empty() && unanswered_ == 0; }

    void print(bool json) const
    {
        if (json)
            return print_json({{"entries", entries_},
                               {"checked", checked_},
                               {"published", published_},
                               {"published_age_s", static_cast<double>(published_age_) / 1000},
                               {"unanswered", unanswered_},
                               {"differences", differences_}});
        if (!differences_.empty())
            fmt::print("{}\n", table_.text());
        fmt::print("Compared {} of {} with the SA: {}.\n", checked_, counted(entries_, "entry", "entries"),
                   differences_.empty() ? "no difference" : counted(differences_.size(), "differs", "differ"));
        if (published_ > 0)
            fmt::print("{} of them came from published tables that are {} old.\n", published_,
                       age_text(published_age_));
        if (!differences_.empty())
            print_notice("the cache is out of date (`sacache flush` empties it)");
        if (unanswered_)
            print_notice(fmt::format("the SA did not answer for {} (is the SM up? --timeout waits longer)",
                                     counted(unanswered_, "entry", "entries")));
    }

private:
    // Empty if the SA does not answer.
    std::optional<nlohmann::json> compare(DirectSa& sa, const CacheEntry& claim) const
    {
        if (!sa.can_send(claim.key))
            return nlohmann::json::array({{{"field", "the port's pkey"},
                                           {"cached", to_string(claim.key.route().pkey)},
                                           {"sa", "no longer held"}}});
        const std::vector<std::uint8_t> response = sa.ask(claim.key, timeout);
        return response.empty() ? std::nullopt : std::optional(changes_from(claim, MadView(response)));
    }

    void record_difference(const PortState& port, const CacheEntry& claim, const nlohmann::json& changes)
    {
        const bool is_path = claim.key.is_path();
        const std::string destination = to_string(claim.key.type().gid_in(claim.records[0]));
        differences_.push_back({{"port", name_of(port)},
                                {"destination", destination},
                                {"query", is_path ? query_json(claim.key) : nlohmann::json{{"mgid", destination}}},
                                {"changes", changes}});
        const Millis age = coarse_now() - claim.asked_at;
        differences_.back().update(source_json(claim.generation, age));
        for (const nlohmann::json& change : changes)
            table_.add_row({name_of(port), destination, plain_text(change["field"]), plain_text(change["cached"]),
                            plain_text(change["sa"]), is_path ? query_text(claim.key) : "group by MGID",
                            source_text(claim.generation, age)});
    }

    std::size_t entries_ = 0;
    std::size_t checked_ = 0;
    std::size_t published_ = 0;
    Millis published_age_ = 0;
    std::size_t unanswered_ = 0;
    nlohmann::json differences_ = nlohmann::json::array();
    TextTable table_{{"PORT", "DESTINATION", "FIELD", "CACHED", "SA", "QUERY", "SOURCE"}};
};

} // namespace

int verify_command(CommandLine& line)
{
    Verification verification;
    std::string port;
    bool json = false;
    port_option(line, port);
    line.number("--sample", "N", verification.sample, 1, UINT32_MAX, "Only N entries of each port, picked at random");
    line.number("--rate", "N", verification.rate, 1, 1'000'000, "At most N queries a second (1000)");
    line.option("--timeout", "TIME", duration_syntax(verification.timeout, 1, 3'600'000),
                "How long to wait for each answer (2s)");
    line.json_flag(json);
    line.footer("It changes nothing. Exits with 1 on any difference, if the SA does not answer, and if there is\n"
                "neither an agent nor a cached entry.");
    line.parse();

    const Tables tables(port);
    tables.require_any();
    for (const Cache& cache : tables.caches())
        verification.check(tables, cache);
    if (verification.is_empty() && !tables.is_any_live())
        throw std::runtime_error(
            fmt::format("nothing to verify: no agent serves a table in {}, and the tables left there are empty",
                        tables.directory().path()));
    verification.print(json);
    return verification.passed() ? 0 : 1;
}

} // namespace sacache
