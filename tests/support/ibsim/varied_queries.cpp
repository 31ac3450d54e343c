#include "support/ibsim/varied_queries.hpp"

#include <random>
#include <set>
#include <sstream>

namespace sacache::test {
namespace {

constexpr size_t varied_query_count = 2000;
// Few enough that most queries have a twin that differs in one component only, which is what exposes a weak key.
constexpr int varied_destinations = 16;

class QueryGenerator {
public:
    QueryGenerator(const Fabric& fabric, int lmc, unsigned seed) : fabric_(fabric), lmc_(lmc), random_(seed) {}

    struct Query {
        Request request;
        bool from_this_port = true;
    };

    Query next()
    {
        Query query{sa_request(one_of({0x01, 0x12}), UMAD_SA_ATTR_PATH_REC), !percent(5)};
        auto& request = query.request;
        // What the mask leaves out must make no difference, and the SA echoes some of it.
        if (percent(20))
            std::generate_n(request.mad.data, sizeof(ibv_path_record), [&] { return random_(); });
        if (percent(5))
            request.mad.mad_hdr.attr_mod = random_();
        set_source(request, query.from_this_port ? 0 : 1 + below(3));
        set_destination(request);
        add_further_components(request);
        return query;
    }

private:
    int below(int limit) { return static_cast<int>(random_() % limit); }
    bool percent(int chance) { return below(100) < chance; }
    uint64_t one_of(std::initializer_list<uint64_t> values) { return values.begin()[random_() % values.size()]; }
    uint16_t any_lid_of(int host) { return htobe16(fabric_.lid(host) + below(1 << lmc_)); }
    uint64_t gid_lid_or_both(uint64_t gid, uint64_t lid) { return one_of({gid, gid, gid, lid, lid, lid, gid | lid}); }

    void set_source(Request& request, int host)
    {
        std::ranges::copy(Fabric::gid(host), request.path().sgid.raw);
        request.path().slid = any_lid_of(host);
        request.add_components(gid_lid_or_both(path_mask::sgid, path_mask::slid));
    }

    void set_destination(Request& request)
    {
        const int host = below(varied_destinations);
        const bool unknown = percent(5);
        std::ranges::copy(Fabric::gid(unknown ? fabric_.size() + host : host), request.path().dgid.raw);
        request.path().dlid = unknown ? htobe16(0xb000 + host) : any_lid_of(host);
        request.add_components(gid_lid_or_both(path_mask::dgid, path_mask::dlid));
    }

    void add_further_components(Request& request)
    {
        auto& path = request.path();
        const auto sometimes = [&](int chance, uint64_t components) {
            const bool chosen = percent(chance);
            request.add_components(chosen ? components : 0);
            return chosen;
        };
        const auto selector_and = [&](std::initializer_list<uint64_t> values) {
            const int selector = below(4);
            return umad_sa_set_rate_mtu_or_life(selector, one_of(values));
        };
        if (percent(50)) {
            request.add_components(one_of({path_mask::path_count, path_mask::path_count | path_mask::reversible}));
            path.reversible_numpath = one_of({0x81, 0x81, 0x81, 0x01, 0x82, 0xff});
        }
        if (sometimes(25, path_mask::pkey))
            path.pkey = htobe16(one_of({0xffff, 0x7fff, 0x8001, 0x0001, 0x8002, 0x8003, 0x8044}));
        if (sometimes(15, path_mask::service_id))
            path.service_id = htobe64(one_of({0, 0x1111, 0x2222, 0x3333}));
        if (sometimes(10, path_mask::qos_class))
            path.qosclass_sl = htobe16(one_of({0, 7, 8}) << 4);
        if (sometimes(5, path_mask::sl))
            path.qosclass_sl = (path.qosclass_sl & htobe16(0xfff0)) | htobe16(below(3));
        if (sometimes(8, path_mask::traffic_class))
            path.tclass = one_of({0, 32, 106});
        if (sometimes(5, one_of({path_mask::flow_label, path_mask::hop_limit, path_mask::raw_traffic})))
            path.flowlabel_hoplimit = htobe32(one_of({0, 1, 0x1234500}));
        if (sometimes(10, path_mask::mtu | one_of({path_mask::mtu_selector, path_mask::mtu_selector, 0})))
            path.mtu = selector_and({1, 3, 4, 5});
        if (sometimes(10, path_mask::rate | path_mask::rate_selector))
            path.rate = selector_and({2, 3, 7});
        if (sometimes(8, path_mask::lifetime | path_mask::lifetime_selector))
            path.packetlifetime = selector_and({8, 18, 20});
        if (sometimes(3, path_mask::preference))
            path.preference = below(2);
    }

    const Fabric& fabric_;
    int lmc_;
    std::mt19937 random_;
};

} // namespace

FabricOptions varied_fabric(int hosts, int lmc)
{
    // Host 0 is a full member of partition 1, a limited one of 2, and not in 3.
    std::ostringstream partitions;
    partitions << std::hex << "Default=0x7fff, ipoib : ALL=full;\n";
    const auto partition = [&](int pkey, int first, int step, const char* first_membership) {
        partitions << 'p' << pkey << "=0x" << pkey << " : 0x" << FatTree::port_guid(first) << '=' << first_membership;
        for (int host = first + step; host < varied_destinations; host += step)
            partitions << ", 0x" << FatTree::port_guid(host) << (host % 4 ? "=full" : "=limited");
        partitions << ";\n";
    };
    partition(1, 0, 2, "full");
    partition(2, 0, 3, "limited");
    partition(3, 1, 2, "full");

    return {.hosts = hosts, .lmc = lmc, .partitions = partitions.str(), .qos_policy = R"(
qos-levels
    qos-level
        name: DEFAULT
        sl: 0
    end-qos-level
    qos-level
        name: Small
        sl: 1
        mtu-limit: 3
    end-qos-level
    qos-level
        name: Brief
        sl: 2
        packet-life: 8
    end-qos-level
end-qos-levels
qos-match-rules
    qos-match-rule
        service-id: 0x1111
        qos-level-name: Small
    end-qos-match-rule
    qos-match-rule
        service-id: 0x2222
        qos-level-name: Brief
    end-qos-match-rule
    qos-match-rule
        qos-class: 7
        qos-level-name: Brief
    end-qos-match-rule
end-qos-match-rules
)"};
}

VariedQueries::VariedQueries(FabricFixture& scene, int lmc, unsigned seed) : scene_(scene)
{
    QueryGenerator generator(scene.fabric, lmc, seed);
    std::set<int> service_levels, pkeys, statuses;
    while (requests_.size() < varied_query_count) {
        const auto query = generator.next();
        const auto response = scene.witness.ask(query.request);
        requests_.push_back(query.request);
        expected_.push_back(response.content());

        const bool one_path = response.length == offsetof(umad_sa_packet, data) + sizeof(ibv_path_record) ||
                              query.request.mad.mad_hdr.method == UMAD_METHOD_GET;
        const bool ordinary = query.from_this_port && query.request.mad.mad_hdr.attr_mod == 0;
        uncacheable_ += !(response.has_record() && one_path && ordinary);
        statuses.insert(response.status());
        if (response.has_record()) {
            service_levels.insert(sl_of(response));
            pkeys.insert(be16toh(response.path().pkey) & 0x7fff);
        }
    }
    // The comparison is only worth something if the answers really vary, and a good part of them can be cached.
    REQUIRE(service_levels.size() >= 3);
    REQUIRE(pkeys.size() >= 3);
    REQUIRE(statuses.size() >= 2);
    REQUIRE(uncacheable_ < requests_.size() * 2 / 3);
}

unsigned VariedQueries::compare(Client& client) const
{
    std::vector<Request> requests;
    requests.reserve(requests_.size());
    for (const auto& request : requests_)
        requests.push_back(request.again());
    std::vector<Response> responses;
    const unsigned sent = scene_.path_queries_during([&] { responses = client.ask_all(requests); });

    REQUIRE(responses.size() == requests.size());
    for (size_t i = 0; i < requests.size(); ++i) {
        INFO("query ", i, ": ", to_hex({reinterpret_cast<const uint8_t*>(&requests[i].mad), 120}));
        REQUIRE(responses[i].content() == expected_[i]);
        REQUIRE(responses[i].tid() == requests[i].tid());
    }
    return sent;
}

} // namespace sacache::test
