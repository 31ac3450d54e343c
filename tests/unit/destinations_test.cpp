#include "agent/warm/targets.hpp"
#include "mad/address.hpp"

#include <doctest/doctest.h>

namespace sacache {
namespace {

using namespace std::string_literals;

std::string expanded(std::string_view text)
{
    Hostlist list;
    list.add(text);
    std::string names;
    for (std::size_t i = 0; i < list.size(); ++i)
        names += (i ? " " : "") + list[i];
    return names;
}

// Each problem follows the hosts, after a bar.
std::string hosts_in(std::string_view file)
{
    std::string lines;
    std::string problems;
    for (const std::string& host : parse_hostfile(file, "hosts", [&](auto& problem) { problems += "|" + problem; }))
        lines += host + '\n';
    return expanded(lines) + problems;
}

// Port n has LID n and the GUID 0x10000 + n. The ports of a chassis, if one is given, share its GUID.
std::shared_ptr<const NodeIndex> index_of(const std::vector<std::string>& descriptions, const NodeNameMap& map = {},
                                          Guid chassis = {})
{
    std::vector<NodeRecord> nodes;
    for (const std::string& description : descriptions) {
        const std::uint64_t n = nodes.size() + 1;
        nodes.push_back({Lid(n), Guid{0x10000 + n}, Guid{0x20000 + n}, chassis, description});
    }
    return std::make_shared<const NodeIndex>(nodes, map);
}

std::string lids_named(const NodeIndex& index, const char* name)
{
    const NodeIndex::Match match = index.find(name);
    std::string lids;
    for (const NodeRecord* port : match.ports)
        lids += std::to_string(raw(port->lid));
    return match.is_ambiguous ? "ambiguous" : lids;
}

} // namespace

TEST_CASE("a hostlist expands as Slurm's does")
{
    CHECK(expanded("n[1-3]") == "n1 n2 n3");
    CHECK(expanded("n[08-10,007],login") == "n08 n09 n10 n007 login");
    CHECK(expanded("r[0-1]_b[9-10]-ib") == "r0_b9-ib r0_b10-ib r1_b9-ib r1_b10-ib");
    CHECK(expanded("[1-2][3-4]") == "13 14 23 24");
    CHECK(expanded(" a ,,\r\n n[ 1 - 2 , 5 ]\n") == "a n1 n2 n5");
}

TEST_CASE("a hostlist may have a million names and no more, however they are multiplied")
{
    Hostlist list;
    list.add("r[000-999]n[000-999]");
    CHECK(list[999'999] == "r999n999");
    CHECK_THROWS_WITH(list.add("one-more"), doctest::Contains("1,000,000"));
    CHECK(list.size() == 1'000'000);
    for (const char* text : {"n[0-1000000]", "n[0-999999999999999999]", "[0-65535][0-65535][0-65535][0-65535]"})
        CHECK_THROWS_WITH(expanded(text), doctest::Contains("1,000,000"));
}

TEST_CASE("a malformed hostlist is refused with its cause")
{
    for (const char* text : {"n[1-2", "n1]", "n[[1]]", "n[1\n]"})
        CHECK_THROWS_WITH(expanded(text), doctest::Contains("brackets do not pair up"));
    for (const char* text : {"n[]", "n[a-c]", "n[1,]", "n[-1]", "n[1-2-3]", "n[99999999999999999999]"})
        CHECK_THROWS_WITH(expanded(text), doctest::Contains("numbers and ranges"));
    CHECK_THROWS_WITH(expanded("n[5-2]"), "\"n[5-2]\" is no hostlist: the range 5-2 runs backwards");
    CHECK_THROWS_WITH(expanded(std::string(256, 'n')), doctest::Contains("255 characters"));
    CHECK_THROWS_WITH(expanded("\x1b[2J"), doctest::Contains("\\x1b"));
}

TEST_CASE("addresses are told from each other and from names")
{
    const Guid guid{0x0002'c903'0000'00ab};
    for (const char* text : {"0x0002c903000000ab", "0X2C903000000AB", "0002:c903:0000:00AB", "0002c903000000ab"})
        CHECK((parse_address(text) == Address(guid)));
    CHECK((parse_address("FE80::2:c903:0:ab") == Address(Gid::of(link_local_prefix, guid))));
    CHECK((parse_address("12") == Address(Lid{12})));
    CHECK((parse_address("0x1f") == Address(Lid{31})));
    for (const std::string& text : {"h1"s, "cafe"s, "10.0.0.1"s, "h1:4"s, ""s, "fe80::1\0x"s})
        CHECK(!parse_address(text));
}

TEST_CASE("hostfiles of Open MPI, MPICH and the batch systems give their hosts once each")
{
    CHECK(hosts_in("a slots=4 max_slots=8\nme@b slots = 2 # two\n// gone\nc\n^c\n") == "a b");
    CHECK(hosts_in("rank 0=a slot=1:0-2\nrank 1 = b slot=0\nrank 2=a slot=3") == "a b");
    CHECK(hosts_in("a:4\nb : 8 ifhn=b-ib\nc:2 binding=user:0,2\n") == "a b c");
    CHECK(hosts_in("a\na\nA\nb\nb\n") == "a b");
    CHECK(hosts_in("a 4 all.q@a UNDEFINED\nb 4 all.q@b UNDEFINED") == "a b");
    CHECK(hosts_in("a b,c;d\tn[1, 3]") == "a b c d n1 n3");
    CHECK(hosts_in("fe80::2:c903:0:1 slots=2\n0002:c903:0000:0003\n5 7") == "fe80::2:c903:0:1 0002:c903:0000:0003 5 7");
}

TEST_CASE("Slurm's, PBS's and LSF's lists give every host on a line")
{
    CHECK(hosts_in("a*2,b\nn[1-2]*16\n") == "a b n1 n2");
    CHECK(hosts_in("a/0+a/1+b/0*8+c.org/0-3,5+d/1") == "a b c.org d");
    CHECK(hosts_in("    exec_host = a/0*4+node\n\t12/0*4+c/\n\t0\nd") == "a node12 c d");
    CHECK(hosts_in("4*a:2*b:c\n2*d 16*10.0.0.5") == "a b c d 10.0.0.5");
    CHECK(hosts_in("a 16 b 16 c 8 d 8\ne 0,1,2 0 1") == "a b c d e");
}

TEST_CASE("no host is lost behind an option, a count or a comment")
{
    CHECK(hosts_in("a slots=2 b:2 c 2 me@d 0x1f") == "a b c d 0x1f");
    CHECK(hosts_in("a:2:mlx5_0\nn1:2:n2:2") == "a n1 n2");
    CHECK(hosts_in("a /* b\nc */ d\ne # /*\nf") == "a d e f");
    CHECK(hosts_in("n[1-3]\n^me@n2\nme@fd00::5") == "n1 n3 fd00::5");
}

TEST_CASE("an odd line or word of a hostfile is named, and the rest is used")
{
    CHECK(hosts_in("a\r\n\r\nslots=4\nb") == "a b|hosts:3: expected a host name before \"slots=4\"");
    CHECK(hosts_in("a\nn[1-\nb") == "a b|hosts:2: \"n[1-\" is no hostlist: its brackets do not pair up");
    CHECK(hosts_in(":4\na */x b") == "a b|hosts:1: \":4\" is not a host's name|hosts:2: \"*/x\" is not a host's name");
    CHECK(hosts_in("a\nrank 0=+n1 slot=0") ==
          "a|hosts:2: \"+n1\" is relative to a job's allocation, and names no host");
    CHECK(hosts_in("a\n/* b\nc") == "a|hosts:2: the comment that starts here has no end");
    std::string many = "a\n";
    for (int i = 0; i < 25; ++i)
        many += "=\n";
    CHECK(hosts_in(many).ends_with("|hosts:21: expected a host name before \"=\"|hosts has 5 more such problems"));
}

TEST_CASE("a hostfile means the same however it was saved")
{
    for (const std::string& file :
         {"\xef\xbb\xbfh1:2\r\n\r\nh2\r\n"s, "h1\rh2\r"s, "  \"h1\"\xc2\xa0slots=2 \n\t\n'h2'\n\x1a"s,
          "\xff\xfeh\0001\0\r\0\n\0h\0002\0"s, "\xfe\xff\0h\0001\0\n\0h\0002"s})
        CHECK(hosts_in(file) == "h1 h2");
}

TEST_CASE("a hostfile that is no text, has too many names or has none is refused")
{
    CHECK_THROWS_WITH(hosts_in("a\nn[0-999999]"), doctest::Contains("hosts:2: "));
    CHECK_THROWS_WITH(hosts_in("h\0001\0"s), doctest::Contains("not text"));
    CHECK_THROWS_WITH(hosts_in("# nothing\n"), "hosts names no host");
}

TEST_CASE("a name fits a description or its first word, in either case, with or without a domain")
{
    const auto index = index_of({"n1 mlx5_0", "n1 mlx5_1", "N2.a.org HCA-1", "n10", "n3.a.org", "n3.b.org", ""});
    CHECK(lids_named(*index, "n1") == "12");
    CHECK(lids_named(*index, "N1.cluster.") == "12");
    CHECK(lids_named(*index, "n1 MLX5_1") == "2");
    CHECK(lids_named(*index, "n2") == "3");
    CHECK(lids_named(*index, "n3.b.org") == "6");
    for (const char* name : {"n2.b.org", "n", "n1 mlx5_2", "mlx5_0", "."})
        CHECK(lids_named(*index, name) == "");
}

TEST_CASE("two hosts with one name are ambiguous, and one host's adapters are not")
{
    CHECK(lids_named(*index_of({"n3.a.org", "n3.b.org"}), "n3") == "ambiguous");
    CHECK(lids_named(*index_of({"n1 mlx5_0", "n1 mlx5_1", "N1 mlx5_0"}), "n1") == "ambiguous");
    CHECK(lids_named(*index_of({"n1 HCA", "n1 HCA"}, {}, Guid{7}), "n1") == "12");
}

TEST_CASE("a name with an IPoIB suffix stands for its host, unless a node has that very name")
{
    const auto index = index_of({"n1 mlx5_0", "n2", "n2-ib0", "n3.a.org"});
    const auto first_lid = [&](const char* name) {
        const auto ports = index->find(name, {"-ib", "-ib[0-9]"}).ports;
        return ports.empty() ? 0 : raw(ports[0]->lid);
    };
    CHECK(first_lid("N1-IB0") == 1);
    CHECK(first_lid("n2-ib0") == 3);
    CHECK(first_lid("n3-ib.fabric.a.org") == 4);
    for (const char* name : {"n1-eth0", "n1-ib0x", "-ib0", "n4-ib0"})
        CHECK(first_lid(name) == 0);
}

TEST_CASE("a node-name-map renames nodes")
{
    const auto map = parse_node_name_map("# site\r\n0x20001 \"gpu1 a\" # new\r\n\r\n0X10002\tgpu2\r\n", "map",
                                         [](auto& problem) { FAIL(problem); });
    const auto index = index_of({"localhost", "localhost", "n3"}, map);
    CHECK(lids_named(*index, "gpu1 a") == "1");
    CHECK(lids_named(*index, "gpu2") == "2");
    CHECK(lids_named(*index, "n3") == "3");
}

TEST_CASE("an odd line of a node-name-map is named, and the other lines are used")
{
    const std::map<std::string, std::string> problems{
        {"gpu1 0x20001", "expected a GUID and a name"},
        {"0x20001 # spare", "0x20001 is named \"spare\" after its comment"},
        {"0x20001 \"\"", "0x20001 has no name"},
        {"0x1 \"again\"", "0x1 is already named \"a\""},
        {"0x20001 \"gpu #0\"", "the name is \"gpu\", and \"#0\"\" is ignored"},
        {"0x20001 \"gpu\" 7", "the name is \"gpu\", and \"7\" is ignored"}};
    for (const auto& each : problems) {
        std::string said;
        auto map = parse_node_name_map("0x1 a\n" + each.first + "\n0x2 b", "map", [&](auto& text) { said += text; });
        CHECK(said.substr(0, each.second.size() + 7) == "map:2: " + each.second);
        CHECK(map[Guid{1}] + map[Guid{2}] == "ab");
    }
}

TEST_CASE("each destination that stands for no port is named, and each port is a target once")
{
    const PortState port{.guid = Guid{0x10009}, .prefix = link_local_prefix, .lid = Lid{36}, .lmc = 2};
    Hostlist list;
    list.add("a,A,twin,nobody,13,14,0,0xc001,ff12::1,fec0::5,192.0.2.77,0x10005,fe80::1:5,localhost");
    TargetFinder finder(list, port, index_of({"a", "twin", "twin"}));
    CHECK(!finder.step());

    std::vector<std::pair<std::uint64_t, unsigned>> found;
    for (const Target& target : finder.targets())
        found.emplace_back(raw(target.gid.guid()), raw(target.lid));
    CHECK((found == decltype(found){{0x10001, 1}, {0, 12}, {0x10005, 0}, {0x10009, 36}}));
    const std::vector<std::string> beginnings{
        "\"twin\" is ambiguous", "no node is named \"nobody\"", "0 is not a unicast",   "0xc001 is not a unicast",
        "ff12::1 is no port",    "fec0::5 is no port",          "192.0.2.77 is no port"};
    REQUIRE(finder.outcome().problems.size() == beginnings.size());
    for (std::size_t i = 0; i < beginnings.size(); ++i)
        CHECK(finder.outcome().problems[i].substr(0, beginnings[i].size()) == beginnings[i]);
}

} // namespace sacache
