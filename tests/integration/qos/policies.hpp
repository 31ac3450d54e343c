// QoS policy files, which the tests give both to our reader and to OpenSM.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sacache::test {

inline std::string ulps(const std::string& rules)
{
    return "qos-ulps\ndefault : 0\n" + rules + "end-qos-ulps\n";
}

// The rule's entries start on line 7.
inline std::string match_rule(const std::string& entries)
{
    return "qos-levels\nqos-level name: DEFAULT\nsl: 0 end-qos-level qos-level name: Fast\nsl: 3 end-qos-level\n"
           "end-qos-levels qos-match-rules\nqos-match-rule\n" +
           entries + "end-qos-match-rule\nend-qos-match-rules\n";
}

// The block's entries start on line 2.
inline std::string port_group(const std::string& entries)
{
    return "port-groups port-group\n" + entries + "end-port-group end-port-groups\n" + ulps("");
}

inline std::string qos_level(const std::string& entries)
{
    return "qos-levels qos-level\n" + entries + "end-qos-level end-qos-levels\n" + ulps("");
}

inline std::string sl2vl_scope(const std::string& entries)
{
    return "qos-setup sl2vl-tables sl2vl-scope\n" + entries + "end-sl2vl-scope end-sl2vl-tables end-qos-setup\n" +
           ulps("");
}

inline const std::string sl2vl_table = "sl2vl-table: 0,1,2,3,4,5,6,7,0,1,2,3,4,5,6,7\n";

inline const std::string policy_with_every_keyword = R"(# A comment
port-groups
    port-group # another
        name: Storage-1
        use: disks, tapes: qos-level 5 and sl: 3
        port-guid: 0x10-0x12, 0x20
        port-name: rack 1 HCA-1/P1, "a,b/p2"
        pkey: 0x7fff
        partition: Default
        node-type: ca, Switch, ROUTER, self, all
    end-port-group
end-port-groups
qos-setup
    vlarb-tables
        vlarb-scope
            group: Storage-1
            across: Storage-1
            vlarb-high: 0:255, 1:127
            vlarb-low: 2:1
            vl-high-limit: 10
        end-vlarb-scope
    end-vlarb-tables
    sl2vl-tables
        sl2vl-scope
            group: Storage-1
            across-from: a
            across-to: b
            from: *
            to: 1, 3-127
            sl2vl-table: 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
        end-sl2vl-scope
    end-sl2vl-tables
end-qos-setup
qos-match-rules
    qos-match-rule
        use: defined before its level
        source: storage-1
        destination: STORAGE-1
        service-id: 100-199
        qos-level-name: bulk
    end-qos-match-rule
    qos-match-rule
        qos-class: 8
        pkey: 0x7fff
        qos-level-name: bulk
    end-qos-match-rule
end-qos-match-rules
qos-levels
    qos-level
        name: bulk
        use: "large
              transfers"
        sl: 2
        mtu-limit: 4
        rate-limit: 3
        packet-life: 12
        path-bits: 0, 2-3
        pkey: 0x7fff
    end-qos-level
end-qos-levels
qos-ulps
    default : 0
    srp, target-port-guid 0x1234 : 1
    any, target-port-guid 0x1235 : 1
    any, source-port-guid 0x1236 : 1
    any, source-target-port-guid 0x1237 : 1
    any, pkey 0x7fff : 1
    ipoib, pkey 0x7fff : 1
    ipoib : 1
end-qos-ulps
)";

struct AcceptedPolicy {
    std::string text;
    // The values that are answered unlike the one before them.
    std::vector<uint64_t> service_id_steps = {};
    std::vector<uint64_t> qos_class_steps = {};
};

inline const std::vector<AcceptedPolicy> accepted_policies = {
    {policy_with_every_keyword, {100, 200}},
    {ulps("")},
    {ulps("sdp : 1\n"), {0x1'0000, 0x2'0000}},
    {ulps("SDP , port-num 10-20, 30 : 1\n"), {0x1'000a, 0x1'0015, 0x1'001e, 0x1'001f}},
    {ulps("rds : 1\niSER : 2\n"), {0x106'0cbc, 0x106'0cbd, 0x106'48ca, 0x106'48cb}},
    {ulps("rds, port-num 7 : 1\niser, port-num 65535 : 2\n"), {0x106'0007, 0x106'0008, 0x106'ffff, 0x107'0000}},
    {ulps("any, service-id 20-29 : 1\nany, service-id 25-39 : 2\nany, service-id 0-9 : 3\n"), {10, 20, 30, 40}},
    {ulps("any, service-id 010, 0X20, 50-40 : 1\n"), {8, 9, 32, 33, 40, 51}},
    {ulps("any, service-id 19, 08 : 1\n"), {1, 19, 20}},
    {ulps("any, service-id 0xffffffffffffff00-99999999999999999999999 : 1\n"), {0xffff'ffff'ffff'ff00}},
    {ulps("any, service-id 1-2, 3-4, 4-5 : 1\n"), {1, 6}},
    {"qos-ulps default:0 any,service-id\n5 # five\n,\n7\n:\n1end-qos-ulps", {5, 6, 7, 8}},
    {match_rule("service-id: 5\nservice-id: 9\nqos-level-name: F a s t\n"), {5, 6, 9, 10}},
    {match_rule("qos-class: 7-9, 4095-5000\nqos-level-name: \"fast\"\n"), {}, {7, 10, 4095}},
    {match_rule("use: not service-id: 5\n# service-id: 6\nservice-id: 7\nqos-level-name: fa\nst\n"), {7, 8}},
    {match_rule("use: \"x\nservice-id: 5\n\"\nservice-id: 7\nqos-level-name: fast\n"), {7, 8}},
    {match_rule("use: x\nyservice-id: 5\nqos-level-name: fast\n"), {5, 6}},
    {match_rule("service-id: 5\nqos-level-name: fa" + std::string(1, '\0') + "st\n"), {5, 6}},
    {"qos-setup end-qos-setup qos-levels end-qos-levels qos-match-rules end-qos-match-rules\n" + ulps("")},
};

struct RejectedPolicy {
    std::string text;
    // How our message starts.
    std::string error;
};

inline const std::vector<RejectedPolicy> rejected_policies = {
    {"\n", "line 1: the policy ends without a qos-level named \"default\""},
    {"qos-ulps\nsdp : 1\nend-qos-ulps\n", "line 3: the policy ends without"},
    {"qos-ulps\r\ndefault : 0\r\nend-qos-ulps\r\n", "line 1: expected a ULP rule"},
    {"\xef\xbb\xbf" + ulps(""), "line 1: expected \"qos-ulps\""},
    {ulps("") + "# no newline", "line 4: expected \"qos-ulps\""},
    {"QOS-ULPS\ndefault : 0\nend-qos-ulps\n", "line 1: expected \"qos-ulps\""},
    {"qos-ulps\ndefault : 0\n\n", "line 2: expected a ULP rule"},
    {ulps("") + "qos-ulps\nend-qos-ulps\n", "line 5: expected a ULP rule"},
    {"port-groups\nend-port-groups\n" + ulps(""), "line 2: expected \"port-group\""},
    {ulps("sdp : 16\n"), "line 3: 16 is not from 0 to 15"},
    {ulps("iser, port-num 65536 : 1\n"), "line 3: 65536 is not from 0 to 65535"},
    {ulps("rds, : 1\n"), "line 3: expected a ULP rule"},
    {ulps("any, Service-ID 5 : 1\n"), "line 3: expected a ULP rule"},
    {ulps("any, service-id 5, : 1\n"), "line 3: expected a number"},
    {ulps("any, service-id 5 1\n"), "line 3: expected \":\""},
    {ulps("any, service-id 0x : 1\n"), "line 3: expected \":\""},
    {match_rule("service-id: 5\n"), "line 6: the qos-match-rule has no \"qos-level-name:\""},
    {match_rule("qos-level-name: slow\n"), "line 7: there is no qos-level named \"slow\""},
    {match_rule("qos-level-name: fast\nsource: none\n"), "line 8: there is no port-group named \"none\""},
    {match_rule("qos-level-name: fast service-id: 5\n"), "line 7: expected a number"},
    {match_rule("qos-level-name: fast\nsl: 5\n"), "line 8: expected a keyword of a qos-match-rule"},
    {match_rule("use:\nqos-level-name: fast\n"), "line 8: expected a name"},
    {port_group("port-guid: 1\n"), "line 1: the port-group has no \"name:\""},
    {port_group("name: a\nname: b\n"), "line 3: the port-group has a second \"name:\""},
    {port_group("name: my-port-group\n"), "line 2: expected a keyword of a port-group"},
    {port_group("name: a\nport-name: host/P0\n"), "line 3: a port's name must end in its number"},
    {port_group("name: a\nnode-type: hub\n"), "line 3: expected CA"},
    {qos_level("name: a\n"), "line 1: the qos-level has no \"sl:\""},
    {qos_level("name: a\nsl: 1\nmtu-limit: 2048\n"), "line 4: 2048 is not from 1 to 5"},
    {qos_level("name: a\nsl: 1\nrate-limit: 1\n"), "line 4: 1 is not from 2 to 24"},
    {sl2vl_scope(sl2vl_table), "line 1: the sl2vl-scope names no port group"},
    {sl2vl_scope("group: a\nsl2vl-table: 0,1\n"), "line 3: an sl2vl-table must have 16 numbers"},
    {sl2vl_scope("group: a\nto: 128\n" + sl2vl_table), "line 3: 128 is not from 0 to 127"},
};

} // namespace sacache::test
