#include "agent/warm/host_files.hpp"

#include "agent/core/log.hpp"
#include "base/text/text_file.hpp"
#include "mad/address.hpp"

#include <set>
#include <utility>

namespace sacache {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t max_line = 1 << 20;

class LineProblems {
public:
    LineProblems(const std::string& file_name, const LineProblem& report) : file_name_(file_name), report_(report) {}

    void add(std::size_t line, std::string_view problem)
    {
        if (++count_ <= max_line_problems)
            report_(fmt::format("{}:{}: {}", printable(file_name_), line, problem));
    }
    void finish() const
    {
        if (count_ > max_line_problems)
            report_(fmt::format("{} has {} more such problems", printable(file_name_), count_ - max_line_problems));
    }

private:
    const std::string& file_name_;
    const LineProblem& report_;
    std::size_t count_ = 0;
};

std::string plain_line(std::string_view saved)
{
    if (saved.find('\0') != npos)
        throw InputError("this is not text (save the file as UTF-8)");
    return std::string(trimmed(with_plain_spaces(saved)));
}

bool is_decimal(std::string_view word)
{
    return !word.empty() && word.find_first_not_of("0123456789") == npos;
}

// A count, or a range of processors as in "0-3". Either may have PBS's "*2" after it.
bool is_count(std::string_view word)
{
    return !word.empty() && is_decimal(word.substr(0, 1)) && word.find_first_not_of("0123456789-*") == npos &&
           std::ranges::count(word, '-') <= 1;
}

// "#" and "//" hide the rest of the line. Open MPI also has "/* */", which may span lines.
std::string without_comments(std::string_view line, bool& in_comment)
{
    std::string text;
    for (std::size_t at = 0; at < line.size(); ++at) {
        const std::string_view pair = line.substr(at, 2);
        if (pair == (in_comment ? "*/" : "/*")) {
            in_comment = !in_comment;
            text += ' ';
            ++at;
        } else if (!in_comment) {
            if (line[at] == '#' || pair == "//")
                break;
            text += line[at];
        }
    }
    return text;
}

// Spaces, commas, semicolons and PBS's "+" separate words, except within brackets and next to a "=" or ":".
std::vector<std::string> words_of(std::string_view line)
{
    std::vector<std::string> words;
    bool in_brackets = false;
    bool after_gap = true;
    for (const char next : line) {
        in_brackets = next == '[' || (in_brackets && next != ']');
        if (next == '"' || next == '\'' || (in_brackets && next == ' '))
            continue;
        const auto binds = [](char sign) { return sign == '=' || sign == ':'; };
        const bool is_plus_between = next == '+' && !after_gap && !binds(words.back().back());
        if (!in_brackets && (next == ' ' || next == ',' || next == ';' || is_plus_between)) {
            after_gap = true;
            continue;
        }
        if (words.empty() || (after_gap && !binds(next) && !binds(words.back().back())))
            words.emplace_back();
        words.back() += next;
        after_gap = false;
    }
    return words;
}

// Of "user@host", Slurm's "host*2", LSF's "2*host" and PBS's "host/0*2". Throws InputError.
std::string bare_host(const std::string& word)
{
    std::string host = word.substr(word.starts_with('^'));
    host.erase(0, host.rfind('@') + 1);
    if (const std::size_t star = host.find('*'); is_decimal(host.substr(0, star)) && !is_count(host.substr(star + 1)))
        host.erase(0, star + 1);
    if (const std::size_t sign = host.find_first_of("/*"); sign != npos && is_count(host.substr(sign + 1)))
        host.erase(sign);
    if (host.starts_with('+'))
        throw InputError(fmt::format("{} is relative to a job's allocation, and names no host", quotation(word)));
    if (host.empty() || host.find_first_of("/*=()^") != npos || (host.find(':') != npos && !parse_address(host)))
        throw InputError(fmt::format("{} is not a host's name", quotation(word)));
    return word.starts_with('^') ? '^' + host : host;
}

// After a colon MPICH has a count, MVAPICH also an adapter, and LSF another host.
std::vector<std::string> hosts_in_word(const std::string& word)
{
    if (word.empty() || word.starts_with(':') || parse_address(word.substr(word.rfind('@') + 1)))
        return {word};
    std::vector<std::string> parts = split(word, ":");
    const auto is_no_host = [](const std::string& part) {
        return is_decimal(part) || part.starts_with("mlx4_") || part.starts_with("mlx5_") || part.starts_with("hfi1_");
    };
    parts.erase(std::remove_if(parts.begin() + 1, parts.end(), is_no_host), parts.end());
    return parts;
}

// The words that name hosts, each with its count or user still on it. Throws InputError.
std::vector<std::string> host_words(std::string_view line)
{
    std::vector<std::string> words = words_of(line);
    const auto is_option = [](const std::string& word) { return word.find('=') < word.find(':'); };
    if (words.empty())
        return {};
    // Open MPI's rankfile, and Grid Engine's host, slots, queue and processors.
    if (words.size() > 1 && lower_case(words[0]) == "rank" && is_option(words[1]))
        return {words[1].substr(words[1].find('=') + 1)};
    if (words.size() > 2 && is_decimal(words[1]) && words[2].find('@' + words[0].substr(0, words[0].find('.'))) != npos)
        return {words[0]};
    if (words[0].starts_with("exec_host="))
        words[0].erase(0, words[0].find('=') + 1);
    if (is_option(words[0]))
        throw InputError(fmt::format("expected a host name before {}", quotation(words[0])));

    std::vector<std::string> hosts;
    // A number after a name or an option is a count or a processor. In a list of addresses it is a LID.
    bool takes_counts = false;
    for (const std::string& word : words) {
        const bool is_host = !is_option(word) && !(takes_counts && is_count(word.substr(0, word.find(':'))) &&
                                                   !parse_as<Guid>(word) && !parse_as<Gid>(word));
        takes_counts = !is_host || !parse_address(word);
        if (is_host)
            std::ranges::move(hosts_in_word(word), std::back_inserter(hosts));
    }
    return hosts;
}

class HostCollector {
public:
    // With "^" before it, as in Open MPI, the host is left out wherever it is named. Throws InputError.
    void add(const std::string& host)
    {
        if (host.starts_with('^')) {
            excluded_.insert(lower_case(host.substr(1)));
        } else if (!seen_.contains(lower_case(host))) {
            all_.add(host);
            seen_.insert(lower_case(host));
            written_.push_back(host);
        }
    }

    std::vector<std::string> hosts() const
    {
        if (excluded_.empty())
            return written_;
        std::vector<std::string> kept;
        for (std::size_t i = 0; i < all_.size(); ++i)
            if (!excluded_.contains(lower_case(all_[i])))
                kept.push_back(all_[i]);
        return kept;
    }

private:
    std::vector<std::string> written_;
    Hostlist all_;
    std::set<std::string> seen_;
    std::set<std::string> excluded_;
};

// infiniband-diags takes a number as C does. It refuses the other ways to write a GUID, so they cannot be misread.
std::optional<Guid> guid_in_map(const std::string& word)
{
    char* end = nullptr;
    errno = 0;
    const Guid guid{std::strtoull(word.c_str(), &end, 0)};
    return is_decimal(word.substr(0, 1)) && !*end && errno == 0 ? guid : parse_as<Guid>(word);
}

} // namespace

void log_line_problem(const std::string& problem)
{
    log_warning("{}", problem);
}

std::vector<std::string> parse_hostfile(std::string_view contents, const std::string& file_name,
                                        const LineProblem& report)
{
    LineProblems problems(file_name, report);
    HostCollector collector;
    const auto or_report = [&](std::size_t number, const auto& step) {
        try {
            step();
        } catch (const InputError& error) {
            if (error.code == E2BIG)
                throw;
            problems.add(number, error.what());
        }
    };
    const auto read = [&](std::size_t number, const std::string& line) {
        or_report(number, [&] {
            for (const std::string& word : host_words(line))
                or_report(number, [&] { collector.add(bare_host(word)); });
        });
    };

    // qstat -f breaks a long exec_host anywhere, and goes on after a tab.
    std::string exec_host;
    std::size_t exec_host_line = 0;
    std::size_t comment_line = 0;
    bool in_comment = false;
    for_each_line(contents, file_name, max_line, [&](std::string_view saved, std::size_t number) {
        comment_line = in_comment ? comment_line : number;
        const std::string line(trimmed(without_comments(plain_line(saved), in_comment)));
        if (exec_host.empty() || !saved.starts_with('\t'))
            read(std::exchange(exec_host_line, number), std::exchange(exec_host, ""));
        if (!exec_host.empty() || line.starts_with("exec_host"))
            exec_host += line;
        else
            read(number, line);
    });
    read(exec_host_line, exec_host);
    if (in_comment)
        problems.add(comment_line, "the comment that starts here has no end");
    problems.finish();

    std::vector<std::string> hosts = collector.hosts();
    if (hosts.empty())
        throw InputError(fmt::format("{} names no host", printable(file_name)));
    return hosts;
}

NodeNameMap parse_node_name_map(std::string_view contents, const std::string& file_name, const LineProblem& report)
{
    LineProblems problems(file_name, report);
    NodeNameMap names;
    for_each_line(contents, file_name, max_line, [&](std::string_view saved, std::size_t number) {
        const std::string line = plain_line(saved);
        if (line.empty() || line.starts_with('#'))
            return;
        const std::string word = line.substr(0, line.find_first_of(" \"#"));
        const auto guid = guid_in_map(word);
        if (!guid)
            return problems.add(number, R"(expected a GUID and a name, as in: 0x0002c90300001234 "node1 HCA-1")");

        // As in infiniband-diags, the name ends at a quote or a "#", even within quotes, and needs no closing quote.
        std::string_view rest = trimmed(std::string_view(line).substr(word.size()));
        const bool is_quoted = rest.starts_with('"');
        const bool is_comment = rest.starts_with('#');
        rest.remove_prefix(std::min(rest.find_first_not_of("\"#"), rest.size()));
        const std::string_view name = trimmed(rest.substr(0, rest.find_first_of("\"#")));
        rest.remove_prefix(std::min(rest.find_first_of("\"#"), rest.size()));
        const bool is_cut = is_quoted && rest.starts_with('#') && rest.find('"') != npos;
        rest = trimmed(rest.substr(rest.starts_with('"')));

        if (name.empty())
            problems.add(number, fmt::format("{} has no name, so the node keeps its own", word));
        else if (const auto [first, is_new] = names.emplace(*guid, name); !is_new && first->second != name)
            problems.add(number, fmt::format("{} is already named {}", word, quotation(first->second)));
        else if (is_comment)
            problems.add(
                number, fmt::format("{} is named {} after its comment, as by infiniband-diags", word, quotation(name)));
        else if (is_cut || !(rest.empty() || rest.starts_with('#')))
            problems.add(number, fmt::format("the name is {}, and {} is ignored", quotation(name), quotation(rest)));
    });
    problems.finish();
    return names;
}

} // namespace sacache
