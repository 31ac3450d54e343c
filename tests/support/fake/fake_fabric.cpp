#include "support/fake/fake_fabric.hpp"

#include <utility>

namespace sacache::test {
namespace {

ModelSa sa_for(int hosts)
{
    std::vector<Destination> destinations;
    destinations.reserve(hosts + 1);
    for (int index = 0; index < hosts; ++index)
        destinations.push_back(rig_host(index));
    destinations.push_back({FatTree::sm_port_guid, rig_sm_lid});
    return {std::move(destinations), static_cast<size_t>(hosts)};
}

class ModelLink : public SaLink {
public:
    explicit ModelLink(int hosts) : sa_(sa_for(hosts)) {}

    ModelSa& sa() { return sa_; }

    void send(size_t host, const umad_sa_packet& mad) override
    {
        if (!(mad.mad_hdr.method & UMAD_METHOD_RESP_MASK))
            sent_.push_back({host, sa_.answer(host, mad)});
    }

    std::vector<Gate::Answer> receive() override
    {
        for (auto& report : sa_.take_reports())
            sent_.push_back({report.subscriber, std::move(report.packet)});
        return std::exchange(sent_, {});
    }

private:
    ModelSa sa_;
    std::vector<Gate::Answer> sent_;
};

} // namespace

FakeFabric::FakeFabric(FakeFabricOptions options)
    : FakeHost(std::make_unique<ModelLink>(options.hosts), options.ports, {{model_sa_variable, "1"}})
{
}

ModelSa& FakeFabric::sa()
{
    return static_cast<ModelLink&>(link()).sa();
}

void FakeFabric::restart_sa()
{
    with_sa([](ModelSa& model) { model.restart(); });
}

} // namespace sacache::test
