// What other hosts send: the relay's datagrams, and connection requests.
#include "agent/relay/datagram.hpp"
#include "fuzz/target.hpp"

namespace sacache::fuzz {
namespace {

relay::Key relay_key()
{
    return relay::Key(32, 7);
}

void read_datagram(Bytes input)
{
    constexpr relay::Stamp now = 1'000'000;
    expect(std::holds_alternative<relay::Drop>(relay::admit(input, relay_key(), link_local_prefix, now)),
           "nothing is admitted without the key");
    const auto admitted = relay::admit(relay::seal(joined({input}), relay_key()), relay_key(), link_local_prefix, now);
    const auto datagram = relay::parse(input);
    expect(datagram || std::holds_alternative<relay::Drop>(admitted), "nothing malformed is admitted");
    if (!datagram)
        return;
    const Input written = relay::encode(*datagram, relay_key());
    const auto again = relay::parse(Bytes(written).first(input.size()));
    expect(again && relay::encode(*again, relay_key()) == written, "what is read can be written and read again");
    expect(datagram->notices.size() <= relay::Datagram::most_notices, "a datagram fits its MTU");
}

std::vector<Input> datagram_seeds()
{
    using Kind = relay::Datagram::Kind;
    const Notice notice{UMAD_SM_GID_OUT_OF_SERVICE_TRAP, Gid::of(link_local_prefix, Guid{3})};
    std::vector<Input> seeds;
    for (const relay::Datagram& datagram :
         {relay::Datagram{Kind::news, link_local_prefix, Guid{1}, 1'000'000, 5, 1, 2, 0, 1'000, 0, {notice, notice}},
          relay::Datagram{Kind::request, link_local_prefix, Guid{2}, 1'000'000, 5, 1, 2}}) {
        Input& body = seeds.emplace_back(relay::encode(datagram, relay_key()));
        body.resize(body.size() - relay::seal({}, relay_key()).size());
        expect(relay::parse(body).has_value(), "a seed is well formed");
    }
    return seeds;
}

const Target relay_target("relay", read_datagram, datagram_seeds);

} // namespace
} // namespace sacache::fuzz
