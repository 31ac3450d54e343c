#pragma once

#include "agent/config/config.hpp"
#include "integration/command/command_fixture.hpp"
#include "table/writer/table_writer.hpp"

namespace sacache::test {

inline Gid remote_gid(std::uint16_t lid)
{
    return Gid::of(link_local_prefix, Guid{0x0002'c903'0000'0000U + lid});
}

// The table of port mlx5_0/1, LID 1, kept alive as an agent would until retire().
class WrittenTable {
public:
    explicit WrittenTable(const CommandFixture& place, const std::string& config = "")
        : directory_(open(place.directory.path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))
    {
        Settings settings{.port = port_, .policy = parse_config(config, "").policy_for(port_)};
        writer_.emplace(FileAccess{directory_.get()}, 64, settings);
        writer_->beat(coarse_now());
        heart_ = std::jthread([this](const std::stop_token& stop) {
            for (; !stop.stop_requested(); std::this_thread::sleep_for(20ms))
                writer_->beat(coarse_now());
        });
    }

    // A path to that LID's port, with MTU 4096 and 100 Gb/s, and one more at each further LID.
    void add(std::uint16_t lid, PathQuery asked = {}, Millis age = 0, std::uint8_t sl = 0, unsigned count = 1)
    {
        asked.from(port_.gid()).to(remote_gid(lid));
        std::vector<ibv_path_record> records;
        for (unsigned i = 0; i < count; ++i) {
            PathQuery path = PathQuery(asked).from(port_.lid).to(Lid(lid + i));
            ibv_path_record& record =
                records.emplace_back((asked.mask() & path_mask::pkey ? path : path.pkey(PKey{0xffff})).record());
            record.mtu = 0x85;
            record.rate = 0x90;
            record.qosclass_sl = htobe16(sl);
        }
        const sacache::Bytes bytes(reinterpret_cast<const std::uint8_t*>(records.data()), 64 * count);
        const Framing framing{.length = static_cast<std::uint32_t>(sa_header_size + bytes.size()),
                              .records_size = 64 * count};
        const std::uint8_t method = count > 1 ? std::uint8_t{UMAD_SA_METHOD_GET_TABLE} : std::uint8_t{UMAD_METHOD_GET};
        REQUIRE(writer_->put(key_of(asked, method, port_.default_route()), framing, bytes, coarse_now() - age, {}));
    }

    void make_audit_overdue()
    {
        Settings settings = writer_->settings();
        settings.policy.audit_age = 0;
        writer_->publish(settings);
    }
    void retire()
    {
        heart_ = {};
        writer_.reset();
    }

private:
    PortState port_{.guid = Guid{0xabc},
                    .prefix = link_local_prefix,
                    .lid = Lid{1},
                    .number = 1,
                    .active = 1,
                    .device = "mlx5_0",
                    .pkeys = {PKey{0xffff}}};
    Fd directory_;
    std::optional<TableWriter> writer_;
    std::jthread heart_;
};

} // namespace sacache::test
