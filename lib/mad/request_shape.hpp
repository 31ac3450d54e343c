#pragma once

#include "mad/record_shape.hpp"

namespace sacache {

// Recognises a request that repeats the last one but for its TID, its destination and an equal ServiceID, and so needs
// none of the checks that the last one passed.
class RequestShape {
public:
    // `asked` was made from `request`. The rest is as for RecordShape.
    void learn(const ib_mad_addr_t& address, MadView request, const QueryKey& asked, const RecordWords& selected,
               const QueryKey& key, ValueRange service_ids)
    {
        envelope_ = envelope_of(address, request);
        gid_ = load<Gid>(address.gid);
        record_.learn(asked, selected, key, service_ids);
    }

    // `request` has mad_size bytes.
    [[gnu::always_inline]] void take_destination(MadView request) { record_.take_destination(request.data().data()); }

    // If it does, key() is the request's shared key once its destination has been taken.
    [[gnu::always_inline]] bool matches(const ib_mad_addr_t& address, MadView request) const
    {
        if (address.grh_present && load<Gid>(address.gid) != gid_) [[unlikely]]
            return false;
        const Envelope envelope = envelope_of(address, request);
        std::uint64_t difference = 0;
#pragma GCC unroll 16
        for (std::size_t i = 0; i < envelope.size(); ++i)
            difference |= envelope[i] ^ envelope_[i];
        return (difference | record_.difference(request.data().data())) == 0;
    }

    const QueryKey& key() const
    {
        return record_.key();
    }

private:
    // The address without its GID, and the MAD's headers without the TID.
    using Envelope = std::array<std::uint64_t, 9>;

    [[gnu::always_inline]] static Envelope envelope_of(const ib_mad_addr_t& address, MadView request)
    {
        const auto header = [&](std::size_t i) { return load<std::uint64_t>(request.bytes().data() + 8 * i); };
        return {load<std::uint64_t>(&address.qpn),
                load<std::uint64_t>(&address.lid),
                load<std::uint64_t>(&address.pkey_index),
                header(0),
                header(2),
                header(3),
                header(4),
                header(5),
                header(6)};
    }

    // No request matches this before one has been learnt: its class would be zero.
    Envelope envelope_{};
    RecordShape record_;
    Gid gid_{};
};

} // namespace sacache
