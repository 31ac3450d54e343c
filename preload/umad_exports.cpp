// The functions of libibumad that we interpose. Each only forwards.
#include "switch/plugins/built_in.hpp"
#include "switch/plugins/loader.hpp"
#include "switch/ports.hpp"
#include "umad/real_umad.hpp"

using namespace sacache;

namespace {

// The first 64 bits of a mask of longs.
std::uint64_t first_methods(const long* mask)
{
    if (!mask)
        return 0;
    const std::uint64_t first = static_cast<unsigned long>(mask[0]);
    return sizeof(long) == 8 ? first : first | std::uint64_t{static_cast<unsigned long>(mask[1])} << 32;
}

// `call` takes the real port id, and returns the new agent's id or a negative number.
template <class Call>
int register_through_switch(int port_id, const Registration& registration, Call call)
{
    Port* port = Ports::find(port_id);
    return port ? port->register_agent(registration, call) : call(port_id);
}

template <auto ours, auto theirs, class... Arguments>
[[gnu::noinline]] int call_any_port(int port_id, Arguments... arguments)
{
    Port* port = Ports::find(port_id);
    return port ? (port->*ours)(arguments...) : (real().*theirs)(port_id, arguments...);
}

// The switch's function if the port has a switch, else libibumad's. For the first port it is a compare and a jump.
template <auto ours, auto theirs, class... Arguments>
[[gnu::always_inline]] inline int call_port(int port_id, Arguments... arguments)
{
    Port* port = Ports::find_first(port_id);
    return port ? (port->*ours)(arguments...) : call_any_port<ours, theirs>(port_id, arguments...);
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

int umad_open_port(const char* ca_name, int portnum)
{
    const int id = Ports::open(ca_name, portnum, attach_plugins);
    if (Port* port = Ports::find(id))
        attach_external_plugins(*port);
    return id;
}

int umad_close_port(int portid)
{
    return Ports::close(portid);
}

int umad_register(int portid, int mgmt_class, int mgmt_version, uint8_t rmpp_version,
                  long method_mask[16 / sizeof(long)])
{
    return register_through_switch(portid, {mgmt_class, first_methods(method_mask), rmpp_version != 0}, [&](int id) {
        return real().register_agent(id, mgmt_class, mgmt_version, rmpp_version, method_mask);
    });
}

int umad_register_oui(int portid, int mgmt_class, uint8_t rmpp_version, uint8_t oui[3],
                      long method_mask[16 / sizeof(long)])
{
    return register_through_switch(portid, {mgmt_class, first_methods(method_mask), rmpp_version != 0}, [&](int id) {
        return real().register_oui(id, mgmt_class, rmpp_version, oui, method_mask);
    });
}

int umad_register2(int port_fd, umad_reg_attr* attr, uint32_t* agent_id)
{
    if (!attr || !agent_id)
        return real().register2(port_fd, attr, agent_id);
    const bool whole_tables = attr->rmpp_version != 0 && !(attr->flags & UMAD_USER_RMPP);
    int error = 0;
    const int agent =
        register_through_switch(port_fd, {attr->mgmt_class, attr->method_mask[0], whole_tables}, [&](int id) {
            error = real().register2(id, attr, agent_id);
            return error == 0 ? static_cast<int>(*agent_id) : -1;
        });
    if (agent < 0)
        return error ? error : errno;
    *agent_id = agent;
    return 0;
}

int umad_unregister(int portid, int agentid)
{
    return call_port<&Port::unregister, &RealUmad::unregister>(portid, agentid);
}

int umad_send(int portid, int agentid, void* umad, int length, int timeout_ms, int retries)
{
    return call_port<&Port::send, &RealUmad::send>(portid, agentid, umad, length, timeout_ms, retries);
}

int umad_recv(int portid, void* umad, int* length, int timeout_ms)
{
    return call_port<&Port::receive, &RealUmad::recv>(portid, umad, length, timeout_ms);
}

int umad_poll(int portid, int timeout_ms)
{
    return call_port<&Port::poll, &RealUmad::poll>(portid, timeout_ms);
}

int umad_get_fd(int portid)
{
    return Ports::watch_fd(portid);
}

} // extern "C"
#pragma GCC visibility pop
