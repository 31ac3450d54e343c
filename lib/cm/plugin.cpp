// The two interfaces of the library: the plug-in that the switch calls, and the C API that the program calls.
#include "base/thread_guards.hpp"
#include "base/trace.hpp"
#include "cm/session.hpp"

#include <new>
#include <sacache/cm.h>

namespace sacache::cm {
namespace {

static_assert(SACACHE_CM_PRIVATE_SIZE == CmSubject::private_size);

// An open port. Most never use the CM class, so the session is made on first need.
struct Attachment {
    sacache_switch& port;
    Attachment* next = nullptr;
    std::atomic<Session*> session{nullptr};
    int inherited_agent_id = -1;

    Session* need_session()
    {
        Session* existing = session;
        if (existing)
            return existing;
        auto* made = new (std::nothrow) Session(port, inherited_agent_id);
        if (session.compare_exchange_strong(existing, made))
            return made;
        delete made;
        return existing;
    }
    int agent_id() const { return session ? session.load()->agent_id() : inherited_agent_id; }
};

// Held throughout a call of the C API, so that its port is not detached under it.
pthread_mutex_t attachments_mutex = PTHREAD_MUTEX_INITIALIZER;
Attachment* attachments = nullptr;

Attachment& attachment_of(void* state)
{
    return *static_cast<Attachment*>(state);
}

int attach(sacache_switch* port, void** state)
{
    auto* attachment = port->size >= sizeof *port ? new (std::nothrow) Attachment{*port} : nullptr;
    if (!attachment)
        return -ENOMEM;
    const Locked locked(attachments_mutex);
    attachment->next = attachments;
    *state = attachments = attachment;
    return 0;
}

void detach(void* state)
{
    Attachment& attachment = attachment_of(state);
    {
        const Locked locked(attachments_mutex);
        Attachment** link = &attachments;
        while (*link != &attachment)
            link = &(*link)->next;
        *link = attachment.next;
    }
    delete attachment.session.load();
    delete &attachment;
}

void before_register(void* state, std::uint64_t methods)
{
    Attachment& attachment = attachment_of(state);
    const Locked locked(attachments_mutex);
    const bool is_wanted = (methods >> UMAD_METHOD_SEND & 1) && attachment.agent_id() < 0;
    if (Session* session = is_wanted ? attachment.need_session() : nullptr)
        session->prepare_registration();
}

void after_unregister(void* state)
{
    if (Session* session = attachment_of(state).session)
        session->finish_unregistration();
}

int register_agent(void* state, int agent_id, std::uint64_t methods)
{
    Attachment& attachment = attachment_of(state);
    if (!(methods >> UMAD_METHOD_SEND & 1))
        return SACACHE_PASS;
    // As the kernel answers a second registration for a method.
    if (attachment.agent_id() >= 0)
        return -EPERM;
    Session* session = attachment.need_session();
    const CmResult result = session ? session->take_registration(agent_id) : -ENOMEM;
    if (result == 0)
        return SACACHE_TAKEN;
    trace("the CM registration is left to the kernel: %s", sacache_cm_strerror(result));
    return SACACHE_PASS;
}

void unregister_agent(void* state, int agent_id)
{
    if (Session* session = attachment_of(state).agent_id() >= 0 ? attachment_of(state).need_session() : nullptr)
        session->unregistered(agent_id);
}

int send(void* state, const sacache_mad* mad)
{
    Session* session = attachment_of(state).agent_id() >= 0 ? attachment_of(state).need_session() : nullptr;
    return session && session->send(*mad) ? SACACHE_TAKEN : SACACHE_PASS;
}

// A thread that is not in the child may have been halfway through the session, so that is abandoned, not destroyed.
void forked(void* state)
{
    attachments_mutex = PTHREAD_MUTEX_INITIALIZER;
    Attachment& attachment = attachment_of(state);
    attachment.inherited_agent_id = attachment.agent_id();
    if (Session* session = attachment.session.exchange(nullptr))
        session->close_descriptors();
}

template <class Call>
int with_session(int port_id, Call call)
{
    const ErrnoCancelGuard errno_guard;
    const Locked locked(attachments_mutex);
    for (Attachment* each = attachments; each; each = each->next)
        if (each->port.port_id == port_id) {
            Session* session = each->need_session();
            return session ? call(*session) : -ENOMEM;
        }
    return -ENODEV;
}

} // namespace
} // namespace sacache::cm

using namespace sacache;

const struct sacache_plugin sacache_plugin = {
    .version = SACACHE_PLUGIN_VERSION,
    .size = sizeof(struct sacache_plugin),
    .name = "cm",
    .mgmt_class = UMAD_CLASS_CM,
    .attach = cm::attach,
    .detach = cm::detach,
    .send = cm::send,
    .register_agent = cm::register_agent,
    .unregister_agent = cm::unregister_agent,
    .forked = cm::forked,
    .before_register = cm::before_register,
    .after_unregister = cm::after_unregister,
};

int sacache_cm_listen(int port_id, const sacache_cm_filter* filter)
{
    if (!filter)
        return -EINVAL;
    const CmPattern pattern{
        CmSubject::of(filter->service_id, filter->private_data),
        CmSubject::of(filter->service_mask ? filter->service_mask : UINT64_MAX, filter->private_mask)};
    return cm::with_session(port_id, [&](cm::Session& session) { return session.listen(pattern); });
}

int sacache_cm_unlisten(int port_id, int handle)
{
    return cm::with_session(port_id, [&](cm::Session& session) { return session.unlisten(handle); });
}

const char* sacache_cm_strerror(int result)
{
    switch (result) {
    case -EADDRINUSE:
        return "another listen could match the same request (see `sacache listeners`)";
    case -EBUSY:
        return "the port's CM class is owned by the kernel's ib_cm, or by a program without sacache (unload ib_cm)";
    case -ENOTCONN:
        return "the program has not registered for the CM class with the Send method";
    case -EDQUOT:
        return "this user has as many listens as max_listens allows";
    case -ECONNREFUSED:
        return "the sacache agent does not answer (see `sacache status`)";
    case -ENODEV:
        return "sacache does not serve this port in this process (link -lsacache before -libumad; is SACACHE_MODE "
               "off?)";
    case -ENOENT:
        return "there is no such listen";
    case -EINVAL:
        return "the filter is null";
    case -ENOMEM:
        return "there is no memory, descriptor or thread to be had";
    default:
        return result >= 0 ? "success" : "unknown error";
    }
}
