#include "agent/groups/journal.hpp"
#include "agent/groups/listing.hpp"
#include "commands.hpp"
#include "path_text.hpp"
#include "tables.hpp"

#include <filesystem>
#include <fnmatch.h>
#include <set>

namespace sacache {
namespace {

constexpr Millis agent_timeout = 3'000;
constexpr uid_t any_user = -1;

struct GroupFilter {
    std::vector<std::string> groups;
    std::optional<std::uint64_t> pkey;
    std::optional<std::uint64_t> pid;
    uid_t user = any_user;
    bool broken = false;

    static bool is_group(const std::string& wanted, const nlohmann::json& group)
    {
        if (const auto address = parse_address(wanted))
            return address == parse_address(group.at("mgid")) || address == parse_address(plain_text(group.at("mlid")));
        return fnmatch(wanted.c_str(), plain_text(group.at("mgid")).c_str(), FNM_CASEFOLD) == 0;
    }

    bool admits(const nlohmann::json& group) const
    {
        const auto is_wanted = [&](const std::string& wanted) { return is_group(wanted, group); };
        const auto is_wanted_holder = [&](const nlohmann::json& holder) {
            return (!pid || holder.at("pid") == *pid) && (user == any_user || holder.at("uid") == user);
        };
        const nlohmann::json& holders = group.at("holders");
        const PKey group_pkey{static_cast<std::uint16_t>(parse_number(plain_text(group.at("pkey"))).value_or(0))};
        return (groups.empty() || std::ranges::any_of(groups, is_wanted)) &&
               (!pkey || partition_of(PKey(*pkey)) == partition_of(group_pkey)) &&
               (!broken || group.at("state") == "broken") &&
               ((!pid && user == any_user) || std::any_of(holders.begin(), holders.end(), is_wanted_holder));
    }
};

// The journal has all that the last agent knew, except who has ended since.
void drop_ended_holders(McastState& recorded, int run_directory, Guid port)
{
    const Fd directory = open_holds_directory(run_directory, port);
    std::erase_if(recorded.holds, [&](const auto& entry) {
        const Fd file = open_hold_file(directory.get(), entry.second.holder, O_RDONLY);
        return file && !is_holder_alive(file.get());
    });
}

nlohmann::json groups_from_journals(const std::string& wanted_port)
{
    const Tables tables("");
    const Fd directory = tables.directory().open();
    if (!directory)
        throw std::runtime_error(run_directory_problem(tables.directory(), errno));
    std::set<Guid> ports;
    for (const auto& file : std::filesystem::directory_iterator(tables.directory().path()))
        if (const auto guid = journal_file.port_of(file.path().filename().c_str()))
            ports.insert(*guid);

    auto all = nlohmann::json::array();
    bool found = false;
    for (const Guid guid : ports) {
        // An agent that was stopped has removed its table, which held the port's name.
        PortState state{.guid = guid};
        for (const Cache& cache : tables.caches())
            if (cache.settings().port.guid == guid)
                state = cache.settings().port;
        if (!wanted_port.empty() && !names_port(wanted_port, state))
            continue;
        found = true;
        JournalContents journal = read_journal(directory.get(), guid);
        if (!journal.damage.empty())
            print_notice(fmt::format("{} cannot be read whole: {}", journal_file.name(guid).text, journal.damage));
        drop_ended_holders(journal.state, directory.get(), guid);
        for (nlohmann::json group : list_groups(journal.state, precise_now())) {
            group["port"] = *state.device ? name_of(state) : to_string(guid);
            all.push_back(std::move(group));
        }
    }
    if (!found && !wanted_port.empty())
        throw std::runtime_error(fmt::format("no agent answers, and {} has no journal of a port \"{}\" (try its GUID)",
                                             tables.directory().path(), wanted_port));
    return all;
}

std::string join_state_text(const nlohmann::json& bits)
{
    constexpr const char* names[JoinState::bit_count] = {"full", "non-member", "send-only", "send-only-full"};
    std::string text;
    for (unsigned bit = 0; bit < JoinState::bit_count; ++bit)
        if (JoinState(bits.get<unsigned>()) & JoinState::bit(bit))
            text += (text.empty() ? "" : ",") + std::string(names[bit]);
    return text;
}

void decode_group(nlohmann::json& group)
{
    group["mtu"] = mtu_bytes(group.at("mtu_code"));
    group["rate_gbps"] = rate_gbps(group.at("rate_code"));
    for (nlohmann::json& holder : group.at("holders"))
        holder["user"] = user_label(holder.at("uid"));
}

// The group's columns are filled only in its first holder's row.
void add_group_rows(TextTable& table, const nlohmann::json& group)
{
    std::vector<std::string> cells{text_field(group, "port"),
                                   text_field(group, "mgid"),
                                   text_field(group, "mlid"),
                                   text_field(group, "state") + (group.at("shared") == true ? " (shared)" : ""),
                                   text_field(group, "pkey"),
                                   text_field(group, "sl"),
                                   mtu_text(group.at("mtu_code")),
                                   rate_text(group.at("rate_code")),
                                   age_text(static_cast<Millis>(figure(group, "age_s") * 1000))};
    const auto add_row = [&](std::initializer_list<std::string> holder) {
        std::vector<std::string> row = cells;
        row.insert(row.end(), holder);
        table.add_row(std::move(row));
        std::ranges::fill(cells, " ");
    };
    for (const nlohmann::json& holder : group.at("holders"))
        add_row({holder.at("pid") == 0 ? "" : text_field(holder, "pid"), text_field(holder, "user"),
                 join_state_text(holder.at("join_state")) + (holder.at("broken") == true ? " (broken)" : ""),
                 text_field(holder, "command")});
    if (group.at("holders").empty())
        add_row({"", "", "", ""});
}

} // namespace

int groups_command(CommandLine& line)
{
    GroupFilter filter;
    std::string port;
    bool json = false;
    line.operands("GROUP...", filter.groups, "Only these: an MGID, a pattern for one, or an MLID");
    port_option(line, port);
    line.number("--pkey", "PKEY", filter.pkey, 0, 0xffff, "Only groups in this partition");
    line.number("--pid", "PID", filter.pid, 1, INT32_MAX, "Only groups that this process holds");
    line.option("--user", "USER", user_syntax(filter.user), "Only groups that this user holds");
    line.flag("--broken", filter.broken, "Only groups with a hold that could not be restored");
    line.json_flag(json);
    line.footer("With no agent running, it shows what the last one wrote in its journal.\n\n"
                "Example:\n  sacache groups --user alice 'ff12:*'");
    line.parse();
    for (const std::string& group : filter.groups)
        if (!parse_address(group) && group.find_first_of("*?[") == std::string::npos)
            throw UsageError(fmt::format("\"{}\" is neither an MGID, a pattern nor an MLID", group));

    bool live = true;
    nlohmann::json groups;
    try {
        groups = ask_each_port("groups", port, agent_timeout);
    } catch (const NoAgent&) {
        live = false;
        groups = groups_from_journals(port);
        print_notice("no agent answers, so this is from its journal, and lacks what has been joined or left since");
    }

    TextTable table({"PORT", "MGID", "MLID", "STATE", "PKEY", ">SL", ">MTU", ">RATE", ">AGE", ">PID", "USER",
                     "JOINED AS", "COMMAND"});
    auto shown = nlohmann::json::array();
    for (nlohmann::json& group : groups)
        if (filter.admits(group)) {
            decode_group(group);
            add_group_rows(table, group);
            shown.push_back(std::move(group));
        }
    if (json)
        print_json({{"live", live}, {"groups", std::move(shown)}});
    else
        fmt::print("{}", table.text());
    return 0;
}

} // namespace sacache
