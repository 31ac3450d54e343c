// The kernel's requests on RDMA netlink.
#include "fuzz/target.hpp"
#include "mad/query_key.hpp"
#include "netlink/local_service.hpp"
#include "support/ls_requests.hpp"

namespace sacache::fuzz {
namespace {

void read_ls_requests(Bytes input)
{
    // A copy is aligned.
    const Input datagram(input.begin(), input.end());
    const auto requests = parse_ls_requests(datagram);
    expect(requests.size() <= datagram.size() / sizeof(nlmsghdr), "each request has a header of its own");
    for (const LsRequest& request : requests) {
        expect(parse_ls_requests(ls_decline(request.id)).empty(), "a reply is not taken for a request");
        if (!request.path)
            continue;
        const QueryKey key = key_of(*request.path, UMAD_METHOD_GET, {});
        expect((key.mask & 0x100c) == 0x100c && !(key.mask & ~0x7c0f), "a query has the kernel's components");
        expect(std::ranges::equal(bytes_of(key.fields), bytes_of(request.path->record())),
               "a query sets no field outside its mask");
    }
}

std::vector<Input> ls_seeds()
{
    const Input route = test::rdma_cm_ls_request(test::make_gid(1, 2), test::make_gid(1, 3), 0x106'9c40, 8);
    const Input address = test::ls_request(0, {{LS_NLA_TYPE_IPV4, 0x0100'000a}}, RDMA_NL_LS_OP_IP_RESOLVE);
    return {route, joined({address, route})};
}

const Target netlink_target("netlink", read_ls_requests, ls_seeds);

} // namespace
} // namespace sacache::fuzz
