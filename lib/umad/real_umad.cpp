#include "umad/real_umad.hpp"

#include "base/next_functions.hpp"

namespace sacache {
namespace {

RealUmad find_real_umad()
{
    constexpr const char* library = "libibumad.so.3";
    RealUmad umad{};
    find_next_function(umad.open_port, "umad_open_port", library);
    find_next_function(umad.close_port, "umad_close_port", library);
    find_next_function(umad.register_agent, "umad_register", library);
    find_next_function(umad.register_oui, "umad_register_oui", library);
    find_next_function(umad.register2, "umad_register2", library);
    find_next_function(umad.unregister, "umad_unregister", library);
    find_next_function(umad.send, "umad_send", library);
    find_next_function(umad.recv, "umad_recv", library);
    find_next_function(umad.poll, "umad_poll", library);
    find_next_function(umad.get_fd, "umad_get_fd", library);
    find_next_function(umad.get_port, "umad_get_port", library);
    find_next_function(umad.release_port, "umad_release_port", library);
    find_next_function(umad.size, "umad_size", library);
    return umad;
}

} // namespace

const RealUmad& real()
{
    return NextFunctions<RealUmad, find_real_umad>::get();
}

} // namespace sacache
