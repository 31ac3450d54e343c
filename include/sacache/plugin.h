/*
 * Plug-ins for sacache's switch, which stands between a program's libibumad calls and the wire.
 *
 * A plug-in is a shared object that defines `sacache_plugin`, and links to nothing of sacache. It is attached to each
 * InfiniBand port that the program opens, and is never unloaded. One that the program is linked to needs no naming.
 * It runs inside other people's programs: it should not print, exit, throw or take their signals.
 */
#ifndef SACACHE_PLUGIN_H
#define SACACHE_PLUGIN_H

#include <infiniband/umad.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A plug-in of any other version is skipped. Within a version, structs only grow at the end. */
#define SACACHE_PLUGIN_VERSION 1

/* A MAD, of at least its 24-byte common header. What a plug-in is handed lasts for that call. */
struct sacache_mad {
    const struct ib_user_mad* header; /* The agent id and the address; of a send, its timeout and retries too. */
    const void* data;
    size_t length;
};

/*
 * One port that the program has opened. It lasts until detach() returns. Its functions may be called from the
 * plug-in's callbacks or from its own threads, and never wait. They return 0, -EINVAL for a null or short MAD, -ENOENT
 * for an agent that is not registered, -ENODEV once the port is closing, -EMSGSIZE or -ENOMEM.
 */
struct sacache_switch {
    size_t size;
    const char* device;
    int port_number;
    uint64_t port_guid; /* In the host's byte order. */

    /* Delivers `response` from where `request` was sent to, with its TID. Keep a copy of the request to do it later. */
    int (*respond)(struct sacache_switch* self, const struct sacache_mad* request, const void* response, size_t length);
    /* Ends `request` as the kernel does when no response comes. */
    int (*time_out)(struct sacache_switch* self, const struct sacache_mad* request);
    /* Delivers any MAD to the agent that its header names, as if from the wire. */
    int (*inject)(struct sacache_switch* self, const struct sacache_mad* mad);
    /* Sends a MAD of at most 256 bytes on the wire, past all plug-ins. If the send fails, it comes back timed out. */
    int (*transmit)(struct sacache_switch* self, const struct sacache_mad* mad);
    /* One line, to where SACACHE_LOG says. */
    void (*log)(struct sacache_switch* self, const char* text);

    int port_id; /* What umad_open_port() returns, for a plug-in that has functions of its own. */
};

enum sacache_verdict {
    SACACHE_PASS, /* To the next plug-in, then to sacache's own, then to the wire. */
    SACACHE_TAKEN
};

struct sacache_plugin {
    unsigned version; /* SACACHE_PLUGIN_VERSION */
    size_t size;
    const char* name;

    /* What it claims. Attribute 0 stands for all of the class. */
    uint8_t mgmt_class;
    uint16_t attribute;

    /*
     * Any callback may be null. `state` is what attach() stored; without attach() it is the struct sacache_switch.
     * These two may wait. A nonzero result from attach() leaves that port without the plug-in.
     */
    int (*attach)(struct sacache_switch* port, void** state);
    void (*detach)(void* state);

    /*
     * The rest are called one at a time for each port, and hold up its other threads meanwhile. So they must not wait
     * for a thread that may be calling the switch, nor call libibumad on that port.
     */

    /* The program sends a claimed MAD. Returns a verdict. A request that is taken is the plug-in's to end. */
    int (*send)(void* state, const struct sacache_mad* mad);
    /* A claimed MAD has come from the wire for the program. A header with a status is a send that timed out. */
    void (*received)(void* state, const struct sacache_mad* mad);

    /*
     * The program registers for the class; `methods` has a bit for each method below 64 that it wants unsolicited.
     * SACACHE_TAKEN: the kernel is not asked, the program gets `agent_id`, and that agent's sends cannot be passed.
     * A negative errno: the registration fails.
     */
    int (*register_agent)(void* state, int agent_id, uint64_t methods);
    /* For each agent of the class that the program unregisters. */
    void (*unregister_agent)(void* state, int agent_id);

    /* In the child of a fork, which has none of the plug-in's threads and an empty receive queue. */
    void (*forked)(void* state);

    /*
     * Just before register_agent(), and just after unregister_agent(), for work that has to wait. They hold up no other
     * thread, and may run beside any callback. sacache 0.1.0 does not call them.
     */
    void (*before_register)(void* state, uint64_t methods);
    void (*after_unregister)(void* state);
};

__attribute__((visibility("default"))) extern const struct sacache_plugin sacache_plugin;

#ifdef __cplusplus
}
#endif

#endif
