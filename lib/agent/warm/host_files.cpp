#include "agent/warm/host_files.hpp"

#include "base/text/text_file.hpp"
#include "mad/address.hpp"

#include <set>

namespace sacache {
namespace {

constexpr auto npos = std::string_view::npos;

// Skips blank lines and comments.
void for_each_entry(std::string_view contents, const std::string& file_name,
                    const std::function<void(std::string_view)>& read)
{
    constexpr std::size_t max_line = 1 << 20;
    for_each_line(contents, file_name, max_line, [&](std::string_view saved, std::size_t) {
        const std::string line(trimmed(with_plain_spaces(saved)));
        if (line.find('\0') != npos)
            throw InputError("this is not text (save the file as UTF-8)");
        if (!line.empty() && line.front() != '#')
            read(line);
    });
}

// Spaces and commas separate words, except within brackets and next to the "=" or ":" of an option.
std::vector<std::string> words_of(std::string_view line)
{
    std::vector<std::string> words;
    bool in_brackets = false;
    bool after_gap = true;
    for (const char next : line) {
        in_brackets = next == '[' || (in_brackets && next != ']');
        if (next == '"' || next == '\'' || (in_brackets && next == ' '))
            continue;
        if (!in_brackets && (next == ' ' || next == ',' || next == ';')) {
            after_gap = true;
            continue;
        }
        const auto binds = [](char sign) { return sign == '=' || sign == ':'; };
        if (words.empty() || (after_gap && !binds(next) && !binds(words.back().back())))
            words.emplace_back();
        words.back() += next;
        after_gap = false;
    }
    return words;
}

// Without the user before it, or MPICH's process count after it.
std::string bare_host(std::string word)
{
    word.erase(0, word.rfind('@') + 1);
    return parse_address(word) ? word : word.substr(0, word.find(':'));
}

std::vector<std::string> hosts_on(std::string_view line)
{
    const std::vector<std::string> words = words_of(line.substr(0, std::min(line.find('#'), line.find("//"))));
    if (words.size() > 1 && lower_case(words[0]) == "rank" && words[1].find('=') != npos)
        return {bare_host(words[1].substr(words[1].find('=') + 1))};

    std::vector<std::string> hosts;
    for (const std::string& word : words) {
        const bool is_option = word.find('=') != npos;
        if (is_option && hosts.empty())
            throw InputError(fmt::format("expected a host name before \"{}\"", printable(word)));
        // Grid Engine and LSF put a bare count after a name.
        if (is_option || (!hosts.empty() && parse_number(word) && !parse_address(hosts.front())))
            break;
        hosts.push_back(bare_host(word));
    }
    return hosts;
}

} // namespace

std::vector<std::string> parse_hostfile(std::string_view contents, const std::string& file_name)
{
    std::vector<std::string> hosts;
    std::set<std::string> seen;
    std::set<std::string> excluded;
    Hostlist checked;
    for_each_entry(contents, file_name, [&](std::string_view line) {
        for (const std::string& host : hosts_on(line)) {
            if (host.empty())
                throw InputError(fmt::format("expected a host name in \"{}\"", printable(line)));
            if (host.front() == '^') {
                excluded.insert(lower_case(host.substr(1)));
            } else if (seen.insert(lower_case(host)).second) {
                checked.add(host);
                hosts.push_back(host);
            }
        }
    });
    std::erase_if(hosts, [&](const std::string& host) { return excluded.contains(lower_case(host)); });
    if (hosts.empty())
        throw InputError(fmt::format("{} names no host", printable(file_name)));
    return hosts;
}

NodeNameMap parse_node_name_map(std::string_view contents, const std::string& file_name)
{
    NodeNameMap names;
    for_each_entry(contents, file_name, [&](std::string_view line) {
        const std::string_view number = line.substr(0, line.find_first_of(" \""));
        const std::string_view rest = trimmed(line.substr(number.size()));
        const bool is_quoted = rest.starts_with('"');
        const std::size_t end = is_quoted ? rest.find('"', 1) : std::min(rest.find('#'), rest.size());
        const std::string_view name = trimmed(rest.substr(is_quoted, end - is_quoted));
        const auto guid = parse_as<Guid>(std::string(number));
        if (!guid || end == npos || name.empty())
            throw InputError(R"(expected a GUID and a name, as in: 0x0002c90300001234 "node1 HCA-1")");
        names[*guid] = name;
    });
    return names;
}

} // namespace sacache
