#pragma once

#include <infiniband/umad.h>

namespace sacache {

// libibumad's own functions. We do not link to it, so that a program without it does not have to load it.
struct RealUmad {
    decltype(&umad_open_port) open_port;
    decltype(&umad_close_port) close_port;
    decltype(&umad_register) register_agent;
    decltype(&umad_register_oui) register_oui;
    decltype(&umad_register2) register2;
    decltype(&umad_unregister) unregister;
    decltype(&umad_send) send;
    decltype(&umad_recv) recv;
    decltype(&umad_poll) poll;
    decltype(&umad_get_fd) get_fd;
    decltype(&umad_get_port) get_port;
    decltype(&umad_release_port) release_port;
    decltype(&umad_size) size;
};

// Looks them up on first use. A function that cannot be found fails with ENOSYS.
const RealUmad& real();

} // namespace sacache
