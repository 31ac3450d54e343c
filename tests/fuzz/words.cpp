// What people type and save.
#include "agent/config/rule_warnings.hpp"
#include "agent/warm/node_index.hpp"
#include "fuzz/target.hpp"
#include "mad/address.hpp"

namespace sacache::fuzz {
namespace {

void expect_printable(std::string_view text)
{
    expect(std::ranges::none_of(text, [](unsigned char each) { return each < ' ' || each == 0x7f; }),
           "a message has no control character");
}

void read_hostlist(Bytes input)
{
    static const NodeIndex nodes({{.description = "n1 mlx5_0"}, {.description = "n1.a.org"}}, {});
    Hostlist list;
    try {
        list.add(text_of(input));
    } catch (const InputError& error) {
        expect_printable(error.what());
    }
    expect(list.size() <= Hostlist::max_names, "a hostlist has at most a million names");
    for (std::size_t index = 0; index < list.size(); index += 1 + list.size() / 8)
        for (const std::string& name : {list[index], list[list.size() - 1 - index]}) {
            expect(!name.empty() && name.find_first_of("[],\n") == std::string::npos, "a name is expanded");
            expect(name.size() <= Hostlist::max_name, "a name has a bounded length");
            if (!parse_address(name))
                nodes.find(name, {"-ib[0-9]"});
        }
}

std::vector<Input> hostlist_seeds()
{
    return {input_of("rack[0-63]_blade[00-41,50],n1.a.org\nn1 mlx5_0"),
            input_of("fe80::2:c903:0:1,0x0002c90300000003,0002:c903:0000:0005,[1-999999]")};
}

void read_hostfile(Bytes input)
{
    try {
        for (const std::string& host : parse_hostfile(text_of(input), "hosts", expect_printable))
            expect(!host.empty() && host.find_first_of(" \n#") == std::string::npos, "a host is one word");
    } catch (const InputError& error) {
        expect_printable(error.what());
    }
    try {
        for (const auto& [guid, name] : parse_node_name_map(text_of(input), "map", expect_printable))
            expect(!name.empty() && name.find('\n') == std::string::npos, "a node's name is one line");
    } catch (const InputError& error) {
        expect_printable(error.what());
    }
}

std::vector<Input> hostfile_seeds()
{
    using namespace std::string_view_literals;
    return {input_of("exec_host = a/0*4+b\n\t1/0-3,5\n4*c:2*d e 4 /* f\n*/ g*2,+n1\nh 4 all.q@h x\n^n[1-2]"),
            input_of("\xef\xbb\xbfme@a slots = 4 # c\r\nb:8 ifhn=x\n^a\nrank 0=n[1, 2] slot=1\n"),
            input_of("\xff\xfeh\0001\0\r\0\n\0"sv), input_of("# map\n0x0002c90300000001 \"n1 HCA-1\"\n0x10002 n2\n")};
}

void read_config(Bytes input)
{
    try {
        const Config config = parse_config(text_of(input), "config");
        expect(config.rules.size() <= Policy::max_rules, "the rules fit a table");
        expect(rule_warnings(config, {}).size() <= config.rules.size(), "a rule gets one warning at most");
    } catch (const InputError& error) {
        expect_printable(error.what());
    }
}

std::vector<Input> config_seeds()
{
    return {
        input_of("max_age = '5m' # c\r\nplugins = [\"a\", '''/b''']\n[[rule]]\npkey\xc2\xa0= 0X8012\nshared = FALSE\n"),
        input_of("a.'b'.c = {d = [[1.5], \"\"\"x\\\"\n\"\"\"]}\n[[relay]]\nrole = 'relay'\n")};
}

void read_word(Bytes input)
{
    const std::string_view text = text_of(input);
    expect_printable(printable(text));
    if (const auto span = parse_duration(text))
        expect(*span >= 0 && parse_duration(duration_text(*span)) == span, "a duration can be written and read again");
    if (const auto number = parse_number(text))
        expect(parse_number(std::to_string(*number)) == number, "a number can be written and read again");
    PortName::parse(text);
}

std::vector<Input> word_seeds()
{
    return {input_of("1.5 min"), input_of("250ms"), input_of("0xffff_ffff"), input_of("mlx5_0/1"),
            input_of("\xe2\x82\xac\x1b[0m")};
}

const Target hostlist_target("hostlist", read_hostlist, hostlist_seeds);
const Target hostfile_target("hostfile", read_hostfile, hostfile_seeds);
const Target config_target("config", read_config, config_seeds);
const Target words_target("words", read_word, word_seeds);

} // namespace
} // namespace sacache::fuzz
