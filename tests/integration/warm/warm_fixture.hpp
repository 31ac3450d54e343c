#pragma once

#include "support/fake/fake_fabric.hpp"

#include <doctest/doctest.h>

namespace sacache::test {

// A fake fabric whose agent fetches nothing unasked, and the questions that these tests ask of it.
struct WarmFixture : FakeFabric {
    explicit WarmFixture(FakeFabricOptions options = {}, const std::string& settings = "") : FakeFabric(options)
    {
        set(settings);
    }

    void set(const std::string& settings) const
    {
        configure("audit_interval = '1h'\nwarm_after = 'never'\n" + settings);
    }

    // Returns all that the command printed.
    std::string ends_with(int status, const Arguments& arguments) const
    {
        const Outcome outcome = sacache(arguments);
        REQUIRE_MESSAGE(outcome.status == status, outcome.out, outcome.err);
        return outcome.out + outcome.err;
    }

    static Request query(int host, uint64_t service_id = 0)
    {
        Request request = path_by_gid(rig_host(0).gid(), rig_host(host).gid());
        request.path().service_id = htobe64(service_id);
        return request.add_components(service_id ? path_mask::service_id : 0);
    }

    // The answer must be the SA's in either case.
    bool is_hit(int host, uint64_t service_id = 0)
    {
        const size_t before = gate().traffic().paths();
        const Response cached_answer = Client(cached()).ask(query(host, service_id));
        const bool asked_nothing = gate().traffic().paths() == before;
        CHECK(cached_answer.content() == Client(plain()).ask(query(host, service_id)).content());
        return asked_nothing;
    }
};

} // namespace sacache::test
