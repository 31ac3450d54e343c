#include "support/qemu/guest_rig.hpp"

#include "support/fake/channel.hpp"

#include <fcntl.h>
#include <filesystem>
#include <sys/eventfd.h>

namespace sacache::test {
namespace {

// `boot` opens it. It stays open from one case to the next, since OpenSM may still have something to say.
constexpr int channel = 9;

// The guest's own OpenSM only brings the ports up, with the LIDs of subnet.hpp.
void add_devices()
{
    write_file("/run/rig/guid2lid", "0x0002c90300000001 2 2\n\n0x0002c90300000003 1 1\n\n");
    run_in_shell("fabric devices 1 && fabric sm -x && fabric stop-sm");
}

int open_sa_port()
{
    if (!std::filesystem::exists("/sys/module/vib"))
        add_devices();
    const int port = or_throw(umad_open_port("vib1", 1), "umad_open_port");
    fcntl(port, F_SETFD, FD_CLOEXEC);
    return port;
}

int register_as_sa(int port)
{
    long methods[16 / sizeof(long)] = {1L << UMAD_METHOD_GET | 1L << UMAD_METHOD_SET | 1L << UMAD_SA_METHOD_GET_TABLE |
                                       1L << UMAD_SA_METHOD_DELETE};
    return or_throw(umad_register(port, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 1, methods), "umad_register");
}

} // namespace

void run_in_shell(const std::string& command)
{
    if (const auto outcome = run({{"sh", "-c", command}}); outcome.status != 0)
        throw std::runtime_error(command + ": " + outcome.err);
}

std::unique_ptr<Rig> make_rig()
{
    return std::make_unique<GuestRig>();
}

GuestRig::GuestRig()
    : Rig(""), port_(open_sa_port()), agent_(register_as_sa(port_)),
      stop_(or_throw(eventfd(0, EFD_CLOEXEC), "eventfd")), thread_([this] { relay(); })
{
}

GuestRig::~GuestRig()
{
    stop_relay();
}

void GuestRig::stop_relay()
{
    if (!thread_.joinable())
        return;
    eventfd_write(stop_, 1);
    thread_.join();
    close(stop_);
    umad_close_port(port_);
}

void GuestRig::remove_device()
{
    stop_relay();
    run_in_shell("rmmod vib && fabric down");
}

void GuestRig::relay()
{
    std::array<pollfd, 3> fds{{{port_, POLLIN}, {channel, POLLIN}, {stop_, POLLIN}}};
    for (poll_until(fds, {}); !fds[2].revents; poll_until(fds, gate().next_due())) {
        Bytes umad(sizeof(ib_user_mad) + mad_size);
        if (int length = mad_size; fds[0].revents && umad_recv(port_, umad.data(), &length, 0) >= 0 &&
                                   umad_status(umad.data()) == 0 &&
                                   be16toh(umad_get_mad_addr(umad.data())->lid) == rig_host(0).lid) {
            const auto request = read_at<umad_sa_packet>(umad, sizeof(ib_user_mad));
            // OpenSM does nothing on the answer to a Report, and our kernel has changed its TID.
            if (gate().admit(0, request) && request.mad_hdr.method != UMAD_METHOD_REPORT_RESP)
                write_to_channel(channel, request);
        }
        if (fds[1].revents)
            gate().hold(0, read_from_channel(channel));

        while (const auto answer = gate().pop_due()) {
            umad.assign(sizeof(ib_user_mad), 0);
            append(umad, answer->packet);
            umad_set_addr(umad.data(), rig_host(0).lid, 1, 0, static_cast<int>(UMAD_QKEY));
            const bool expects_answer = read_at<umad_hdr>(answer->packet).method == UMAD_METHOD_REPORT;
            // The retries are for RMPP, whose acknowledgements can be slow in an emulator.
            umad_send(port_, agent_, umad.data(), static_cast<int>(answer->packet.size()), expects_answer ? 10'000 : 0,
                      expects_answer ? 0 : 3);
        }
    }
}

} // namespace sacache::test
