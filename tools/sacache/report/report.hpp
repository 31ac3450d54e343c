// What the requests of one port, one host or many hosts have come to.
#pragma once

#include "proto/trace_messages.hpp"

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace sacache {

struct Report {
    struct Program {
        // Both are empty for the programs that have lost their row to busier ones.
        std::string name;
        std::string origin;
        std::string user;

        auto operator<=>(const Program&) const = default;
    };
    struct Counts {
        // By Verdict.
        std::array<std::uint64_t, raw(Verdict::own)> verdicts{};
        std::uint64_t would_hit_unshared = 0;

        std::uint64_t operator[](Verdict verdict) const { return verdicts.at(raw(verdict)); }
        std::uint64_t requests() const;
        std::uint64_t observed() const { return (*this)[Verdict::would_hit] + (*this)[Verdict::would_miss]; }
        Counts& operator+=(const Counts& other);
    };
    struct SaReason {
        std::string attribute;
        // A name, since another version of sacache may have written it.
        std::string reason;
        std::string rule;

        auto operator<=>(const SaReason&) const = default;
    };
    // One port, from one start of its agent.
    struct Source {
        std::string host;
        std::string guid;
        std::uint64_t started_ns = 0;

        auto operator<=>(const Source&) const = default;
    };
    struct Totals {
        Counts counts;
        std::uint64_t reached_sa = 0;
        // Of those, the ones that no program has asked for.
        std::uint64_t own = 0;
        std::int64_t saved = 0;
        // What `cached` would save of the observed requests, and the same if ServiceIDs share no answer.
        std::int64_t would_save = 0;
        std::int64_t would_save_unshared = 0;
    };

    // For how many seconds each has counted.
    std::map<Source, std::uint64_t> sources;
    bool has_all_users = true;
    std::map<Program, Counts> programs;
    std::map<SaReason, std::uint64_t> at_sa;
    // The queries that the agent would add under `cached`.
    std::uint64_t would_add = 0;

    // These three throw InputError. The first takes a port's report as the agent of this host gives it.
    static Report from_agent(const nlohmann::json& reply);
    static Report parse(std::string_view text, const std::string& file_name);
    void merge(const Report& other);

    Totals totals() const;
    // The busiest first.
    std::vector<std::pair<Program, Counts>> ranked_programs() const;
    nlohmann::json to_json() const;
};

// As in "refresh, by the rule "storage"". A name that is not known stands for itself.
std::string reason_text(std::string_view name, std::string_view rule);

} // namespace sacache
