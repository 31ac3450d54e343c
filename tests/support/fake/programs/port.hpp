#pragma once

#include "support/fake/packet.hpp"
#include "support/fake/subnet.hpp"

#include <stdexcept>

namespace sacache::test {

// A port opened through plain libibumad, with an agent for the SA class.
class SaPort {
public:
    explicit SaPort(const char* device = nullptr)
    {
        umad_port_t attributes;
        if (umad_get_port(device, 0, &attributes) != 0)
            throw std::runtime_error("there is no InfiniBand port");
        self_ = {be64toh(attributes.port_guid), static_cast<uint16_t>(attributes.base_lid)};
        device_ = attributes.ca_name;
        sm_lid_ = static_cast<int>(attributes.sm_lid);
        umad_release_port(&attributes);
        id_ = umad_open_port(device, 0);
        agent_ = id_ < 0 ? id_ : register_agent();
        if (agent_ < 0)
            throw std::runtime_error("cannot open the port and register for the SA class");
    }
    ~SaPort() { umad_close_port(id_); }
    SaPort(const SaPort&) = delete;
    SaPort& operator=(const SaPort&) = delete;

    int id() const { return id_; }
    int agent() const { return agent_; }
    const std::string& device() const { return device_; }
    const Destination& self() const { return self_; }

    int register_agent(uint8_t rmpp_version = 1) const
    {
        return umad_register(id_, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, rmpp_version, nullptr);
    }

    // The umad buffer that carries the request to the SM.
    Bytes addressed(const Request& request) const { return request.umad(sm_lid_); }

    int send(const Request& request) const
    {
        return umad_send(id_, agent_, addressed(request).data(), static_cast<int>(request.length), request.timeout_ms,
                         request.retries);
    }

    // Of any length.
    Response receive(int timeout_ms) const
    {
        Response response{-ENOSPC, mad_size};
        while (response.result == -ENOSPC) {
            response.buffer.resize(sizeof(ib_user_mad) + response.length);
            response.result = umad_recv(id_, response.buffer.data(), &response.length, timeout_ms);
        }
        response.buffer.resize(response.result < 0 ? 0 : sizeof(ib_user_mad) + response.length);
        return response;
    }

    // Waits without limit, because every send ends in an answer or in the MAD that reports its timeout.
    Response ask(const Request& request) const
    {
        const int error = send(request);
        return error ? Response{error} : receive(-1);
    }

private:
    std::string device_;
    Destination self_;
    int sm_lid_ = 0;
    int id_ = -1;
    int agent_ = -1;
};

} // namespace sacache::test
