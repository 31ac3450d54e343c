#pragma once

#include "proto/trace_messages.hpp"

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

namespace sacache {

// What one port's requests have come to, by program and by the reason for which they reached the SA. Its memory is
// bounded, and no count is lost: what has no row of its own is added to a row of others.
class RequestCounts {
public:
    static constexpr std::size_t max_programs = 1'024;
    static constexpr std::size_t max_users = 1'024;
    static constexpr std::size_t max_reason_rows = 16'384;

    struct Counts {
        // By Verdict.
        std::array<std::uint64_t, raw(Verdict::own)> verdicts{};
        // The would-be hits that remain if no two ServiceIDs share an answer.
        std::uint64_t would_hit_unshared = 0;

        static Counts of(Verdict verdict, std::uint64_t count = 1);
        std::uint64_t requests() const;
        Counts& operator+=(const Counts& other);
    };

    void add(const Caller& caller, const Counts& counts);
    // `attribute` is one of a fixed set of names. `user` is empty for the agent's own requests.
    void add_at_sa(std::optional<uid_t> user, const char* attribute, Reason reason, const std::string& rule,
                   std::uint64_t count = 1);

    // Fills "programs" and "at_sa", with everybody's counts or one user's.
    void describe(nlohmann::json& report, std::optional<uid_t> only_user) const;

private:
    // Stands for the agent, and for the users past the limits.
    static constexpr uid_t nobody = -1;

    struct Program {
        uid_t user;
        Origin origin;
        std::string name;

        auto operator<=>(const Program&) const = default;
    };
    struct ReasonRow {
        uid_t user;
        std::string attribute;
        Reason reason;
        std::string rule;

        auto operator<=>(const ReasonRow&) const = default;
    };

    void evict_program();

    std::map<Program, Counts> programs_;
    std::map<uid_t, std::size_t> programs_of_user_;
    // What each user's evicted programs had counted.
    std::map<uid_t, Counts> others_;
    std::map<ReasonRow, std::uint64_t> at_sa_;
};

} // namespace sacache
