// umad-probe SCENARIO: a plain libibumad program that prints all that it can observe, so that a run with sacache can be
// compared with one without. It also states what Linux does, and exits 1 on anything else.
#include "support/fake/programs/port.hpp"
#include "support/wait.hpp"

#include <fcntl.h>
#include <infiniband/umad_cm.h>
#include <iostream>
#include <map>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) expect(condition, #condition, __LINE__)

namespace sacache::test {
namespace {

constexpr uint8_t unwritten = 0xa5;
constexpr uint32_t own_upper_tid = 0xfeedc0de;
constexpr int long_wait = 60'000;
// How long to listen for what must not come. Scenarios with a slow SA are run with a delay of a third of this.
constexpr int quiet_time = 900;
constexpr int small_table_length = sa_header_size + small_partition_hosts * sizeof(ibv_path_record);

bool surprised = false;

void expect(bool holds, const char* condition, int line)
{
    if (!holds)
        std::cerr << "probe.cpp:" << line << ": expected " << condition << '\n';
    surprised |= !holds;
}

// Prints the result of a call and the errno that it leaves. A call that succeeds may keep the one it found.
template <typename Call>
int observe(const char* name, Call call)
{
    errno = EDOM;
    const int result = call();
    const int error = errno;
    std::cout << name << " = " << result << ", errno " << error << '\n';
    errno = error;
    return result;
}

class Probe : public SaPort {
public:
    Request path_to(int host, uint8_t method = UMAD_METHOD_GET) const
    {
        return path_by_gid(self().gid(), rig_host(host).gid(), method);
    }
    // Never cached, so it is in flight for as long as the SA takes.
    Request path_to_nowhere(uint8_t method = UMAD_METHOD_GET) const { return path_to(60'000, method); }

    int send_on(int port, int sender, Request request) const
    {
        request.mad.mad_hdr.tid = htobe64(uint64_t{own_upper_tid} << 32 | request.tid());
        Bytes umad = addressed(request);
        const int result = observe("umad_send", [&] {
            return umad_send(port, sender, umad.data(), static_cast<int>(request.length), request.timeout_ms,
                             request.retries);
        });
        std::cout << "  " << to_hex(umad) << '\n';
        return result;
    }
    int send(const Request& request) const { return send_on(id(), agent(), request); }

    // The buffer is longer than the capacity, and all of it is printed, so a write past the end shows.
    Response receive_on(int port, int timeout_ms, int capacity) const
    {
        Response response{0, capacity, Bytes(sizeof(ib_user_mad) + capacity + 16, unwritten)};
        response.result =
            observe("umad_recv", [&] { return umad_recv(port, response.buffer.data(), &response.length, timeout_ms); });
        Bytes shown = response.buffer;
        if (response.result >= 0 || response.result == -ENOSPC) {
            auto* header = static_cast<umad_hdr*>(umad_get_mad(shown.data()));
            EXPECT(be64toh(header->tid) >> 32 != own_upper_tid);
            header->tid = htobe64(response.tid());
            if (header->method == UMAD_METHOD_REPORT)
                normalize_report(*reinterpret_cast<umad_sa_packet*>(header));
        }
        std::cout << "  length " << response.length << '\n';
        for (size_t at = 0; at < shown.size(); at += 64)
            std::cout << "  " << to_hex(std::span(shown).subspan(at, std::min<size_t>(64, shown.size() - at))) << '\n';
        return response;
    }
    Response receive(int timeout_ms = long_wait, int capacity = mad_size) const
    {
        return receive_on(id(), timeout_ms, capacity);
    }

    Response ask(const Request& request, int capacity = mad_size) const
    {
        EXPECT(send(request) == 0);
        auto response = receive(long_wait, capacity);
        EXPECT(response.tid() == request.tid());
        return response;
    }

    int register_for_reports() const
    {
        long methods[16 / sizeof(long)] = {1L << UMAD_METHOD_REPORT};
        return observe("umad_register",
                       [&] { return umad_register(id(), UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 1, methods); });
    }

    // With a fixed MLID, since a group made again need not get its old one.
    Request join(unsigned group) const
    {
        auto request = join_request(test_mgid(group), self().gid());
        request.member().mlid = htobe16(0xc010 + group);
        return request.add_components(UMAD_SA_MCM_COMP_MASK_MLID);
    }
    Request leave(unsigned group) const { return leave_request(test_mgid(group), self().gid()); }
};

Request with_timeout(Request request, int timeout_ms, int retries = 0)
{
    request.timeout_ms = timeout_ms;
    request.retries = retries;
    return request;
}

void header()
{
    const Probe port;
    const int second = port.register_agent();
    auto marked = port.path_to(7);
    marked.mad.mad_hdr.attr_mod = htobe32(0x01020304);
    for (const auto& request : {port.path_to(5), path_by_lid(port.self().lid, rig_host(6).lid), marked}) {
        EXPECT(port.send_on(port.id(), second, with_timeout(request, long_wait, 2)) == 0);
        const auto response = port.receive(long_wait, 2 * mad_size);
        const auto& umad = response.header();
        EXPECT(response.ok() && response.result == second && response.length == mad_size);
        EXPECT(umad.agent_id == static_cast<uint32_t>(second) && umad.length == sizeof(ib_user_mad) + mad_size);
        EXPECT(umad.timeout_ms == 0 && umad.retries == 0 && umad.addr.qkey == 0);
        EXPECT(be32toh(umad.addr.qpn) == 1 && be16toh(umad.addr.lid) == rig_sm_lid);
        EXPECT(response.tid() == request.tid() && response.mad().mad_hdr.attr_mod == request.mad.mad_hdr.attr_mod);
    }
}

void duplicate_tid()
{
    const Probe port;
    const auto request = port.path_to_nowhere();
    EXPECT(port.send(request) == 0);
    EXPECT(port.send(request) == -EIO);
    EXPECT(port.receive().tid() == request.tid());
    // The TID is free again.
    EXPECT(port.ask(request).status() == UMAD_SA_STATUS_NO_RECORDS << 8);
}

void send_timeouts()
{
    const Probe port;
    EXPECT(port.ask(with_timeout(port.path_to(5), -1)).ok());
    EXPECT(port.send(with_timeout(port.path_to(5), 0)) == 0);
    EXPECT(port.receive(quiet_time).result == -ETIMEDOUT);
}

void late_answer()
{
    const Probe port;
    EXPECT(port.ask(with_timeout(port.path_to_nowhere(), 20)).header().status == ETIMEDOUT);
    EXPECT(port.receive(quiet_time).result == -ETIMEDOUT);
}

void double_answer()
{
    const Probe port;
    EXPECT(port.ask(port.path_to(5)).ok());
    EXPECT(port.receive(quiet_time).result == -ETIMEDOUT);
}

void silence()
{
    const Probe port;
    for (const auto& request : {port.path_to(5), port.path_to(5, UMAD_SA_METHOD_GET_TABLE), port.join(1)}) {
        const auto start = Clock::now();
        const auto response = port.ask(with_timeout(request, 100, 2));
        // The kernel counts in jiffies, and may round each attempt down by one.
        EXPECT(Clock::now() - start >= 3 * (100ms - 10ms));
        const auto& umad = response.header();
        EXPECT(response.result == port.agent() && response.length == sizeof(umad_hdr));
        EXPECT(umad.status == ETIMEDOUT && umad.timeout_ms == 100 && umad.retries == 2 && umad.length == 0);
        EXPECT(response.mad().mad_hdr.method == request.mad.mad_hdr.method);
    }
    EXPECT(port.receive(0).result == -EAGAIN);
}

void busy()
{
    const Probe port;
    const auto response = port.ask(port.path_to(5));
    EXPECT(response.status() == UMAD_STATUS_BUSY && response.length == mad_size);
}

void no_records()
{
    const Probe port;
    const auto refused = port.ask(port.path_to_nowhere());
    EXPECT(refused.status() == UMAD_SA_STATUS_NO_RECORDS << 8 && refused.length == mad_size);
    const auto empty = port.ask(port.path_to_nowhere(UMAD_SA_METHOD_GET_TABLE));
    EXPECT(empty.ok() && empty.length == sa_header_size);
}

void expect_rmpp(const Response& response, uint8_t flags, size_t payload)
{
    const auto rmpp = response.mad().rmpp_hdr;
    EXPECT(rmpp.rmpp_version == 1 && rmpp.rmpp_type == 1 && be32toh(rmpp.seg_num) == 1);
    EXPECT(rmpp.rmpp_rtime_flags == flags && be32toh(rmpp.paylen_newwin) == payload);
}

void one_segment()
{
    const Probe port;
    const auto response = port.ask(port.path_to(5, UMAD_SA_METHOD_GET_TABLE));
    EXPECT(response.ok() && response.length == 120 && response.header().length == 64 + 120);
    expect_rmpp(response, 0x07, 64 + 20);
}

void many_segments()
{
    const Probe port;
    const auto response = port.ask(paths_from(port.self().gid(), small_partition), small_table_length + 100);
    EXPECT(response.ok() && response.length == small_table_length);
    expect_rmpp(response, 0x03, 300 * 64 + 20 * 96);
}

void raw_segments()
{
    const Probe port;
    // The SA's kernel sends a segment again if it is not acknowledged, which only the second agent would see.
    umad_reg_attr attributes{UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_USER_RMPP, {}, 0, 1};
    uint32_t user_rmpp = 0;
    EXPECT(umad_register2(port.id(), &attributes, &user_rmpp) == 0);
    EXPECT(port.ask(port.path_to(5, UMAD_SA_METHOD_GET_TABLE)).length == 120);
    for (const int agent : {port.register_agent(0), static_cast<int>(user_rmpp)}) {
        EXPECT(port.send_on(port.id(), agent, port.path_to(5, UMAD_SA_METHOD_GET_TABLE)) == 0);
        const auto response = port.receive();
        EXPECT(response.result == agent && response.length == mad_size);
        expect_rmpp(response, 0x07, 64 + 20);
    }
}

void short_buffer()
{
    const Probe port;
    EXPECT(port.send(port.path_to(5)) == 0);
    EXPECT(port.receive(long_wait, mad_size - 1).result == -EINVAL);
    EXPECT(port.receive(0, mad_size).ok());

    EXPECT(port.send(port.path_to(5, UMAD_SA_METHOD_GET_TABLE)) == 0);
    EXPECT(port.receive(long_wait, 119).result == -EINVAL);
    EXPECT(port.receive(0, 120).ok());
}

void short_buffer_for_table()
{
    const Probe port;
    EXPECT(port.send(paths_from(port.self().gid(), small_partition)) == 0);
    EXPECT(port.receive(long_wait, mad_size - 1).result == -EINVAL);
    for (const int capacity : {static_cast<int>(mad_size), small_table_length - 1}) {
        const auto refused = port.receive(0, capacity);
        EXPECT(refused.result == -ENOSPC && refused.length == small_table_length);
    }
    EXPECT(port.receive(0, small_table_length).ok());
    EXPECT(port.receive(0).result == -EAGAIN);
}

void nothing_queued()
{
    const Probe port;
    for (int round = 0; round < 2; ++round) {
        EXPECT(port.receive(0).result == -EAGAIN);
        EXPECT(port.receive(20).result == -ETIMEDOUT);
        for (const int timeout_ms : {0, 20})
            EXPECT(observe("umad_poll", [&] { return umad_poll(port.id(), timeout_ms); }) == -ETIMEDOUT);
        EXPECT(port.ask(port.path_to(5)).ok());
    }
}

void agent_ids()
{
    const Probe port;
    EXPECT(port.ask(port.path_to(5)).ok());
    for (const int unknown : {1, 31, 32, 1000, -1}) {
        int error = 0;
        EXPECT(observe("umad_send", [&] {
                   const int result =
                       umad_send(port.id(), unknown, port.addressed(port.path_to(5)).data(), mad_size, long_wait, 0);
                   error = errno;
                   return result;
               }) == -EIO);
        EXPECT(error == (unknown == 1 || unknown == 31 ? EIO : EINVAL));
    }
    for (int expected = 1; expected <= 32; ++expected)
        EXPECT(observe("umad_register", [&] { return port.register_agent(); }) == (expected < 32 ? expected : -EPERM));
    EXPECT(port.send_on(port.id(), 31, port.path_to(5)) == 0);
    EXPECT(observe("umad_poll", [&] { return umad_poll(port.id(), long_wait); }) == 0);
    // What is queued already outlives its agent.
    EXPECT(observe("umad_unregister", [&] { return umad_unregister(port.id(), 31); }) == 0);
    EXPECT(port.receive(0).result == 31);
    EXPECT(port.send_on(port.id(), 31, port.path_to(5)) == -EIO);
    EXPECT(observe("umad_unregister", [&] { return umad_unregister(port.id(), 31); }) == -1);
}

void unregister_in_flight()
{
    const Probe port;
    EXPECT(port.send(port.path_to_nowhere()) == 0);
    EXPECT(umad_unregister(port.id(), port.agent()) == 0);
    // Not even a new agent with the same id gets the answer.
    EXPECT(port.register_agent() == port.agent());
    EXPECT(port.receive(quiet_time).result == -ETIMEDOUT);
}

void reports()
{
    const Probe port;
    EXPECT(port.ask(port.path_to(5)).ok());
    const int listener = port.register_for_reports();
    EXPECT(listener >= 0);
    EXPECT(port.register_for_reports() == -EPERM);

    // Another port, so that the Report and the answer to the join need not come in one order.
    const SaPort joiner;
    EXPECT(joiner.ask(subscription_request(UMAD_SM_MGID_CREATED_TRAP, true)).ok());
    EXPECT(joiner.ask(port.join(2)).ok());
    const auto report = port.receive();
    EXPECT(report.result == listener && read_at<GidNotice>(report.mad().data).gid == test_mgid(2));
    EXPECT(joiner.ask(subscription_request(UMAD_SM_MGID_CREATED_TRAP, false)).ok());
    EXPECT(joiner.ask(port.leave(2)).ok());
}

void shared_fd()
{
    const Probe port;
    EXPECT(port.ask(port.path_to(5)).ok());
    EXPECT(fcntl(port.id(), F_GETFL) & O_NONBLOCK);
    EXPECT(fcntl(port.id(), F_GETFD) == 0);
    EXPECT(fcntl(umad_get_fd(port.id()), F_GETFL) & O_NONBLOCK);

    std::cout.flush();
    if (fork() == 0) {
        EXPECT(port.ask(port.path_to(6)).ok());
        std::cout.flush();
        _exit(surprised);
    }
    int status = -1;
    EXPECT(wait(&status) > 0 && status == 0);
    EXPECT(port.ask(port.path_to(7)).ok());
}

void duplicated_fd()
{
    const Probe port;
    const int copy = dup(port.id());
    EXPECT(port.send_on(copy, port.agent(), port.path_to(5)) == 0);
    EXPECT(port.receive().ok());
    EXPECT(port.send_on(copy, port.agent(), port.path_to(5)) == 0);
    EXPECT(port.receive_on(copy, long_wait, mad_size).ok());
}

void close_keeps_membership()
{
    {
        const Probe port;
        EXPECT(port.ask(port.join(1)).ok());
    }
    const Probe port;
    EXPECT(port.ask(membership_query(test_mgid(1), port.self().gid())).ok());
    EXPECT(port.ask(group_query(test_mgid(1), UMAD_SA_METHOD_GET_TABLE)).length == 112);
    EXPECT(port.ask(port.leave(1)).mad().mad_hdr.method == UMAD_SA_METHOD_DELETE_RESP);
    EXPECT(!port.ask(membership_query(test_mgid(1), port.self().gid())).ok());
}

void header_size()
{
    EXPECT(umad_size() == 56);
    const Probe port;
    EXPECT(umad_size() == 64);
    EXPECT(port.ask(port.path_to(5)).ok());
}

void no_access()
{
    constexpr uid_t nobody = 65534;
    EXPECT(setuid(nobody) == 0);
    EXPECT(observe("umad_open_port", [] { return umad_open_port(nullptr, 0); }) < 0);
}

template <int expected>
void cm_class()
{
    const Probe port;
    long methods[16 / sizeof(long)] = {1L << UMAD_METHOD_SEND};
    EXPECT(observe("umad_register", [&] { return umad_register(port.id(), UMAD_CLASS_CM, 2, 0, methods); }) ==
           expected);
}

int watch_with_epoll(int fd, uint32_t mode)
{
    const int epoll = epoll_create1(0);
    epoll_event event{EPOLLIN | mode, {}};
    EXPECT(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
    return epoll;
}

// 0 if there are none in time.
int epoll_events(int epoll, int timeout_ms)
{
    epoll_event event{};
    return observe("epoll_wait", [&] { return epoll_wait(epoll, &event, 1, timeout_ms) == 1 ? +event.events : 0; });
}

void readiness()
{
    const Probe port;
    const int level = watch_with_epoll(umad_get_fd(port.id()), 0);
    const int edge = watch_with_epoll(umad_get_fd(port.id()), EPOLLET);
    // The last is never sacache's to answer.
    for (const auto& request : {port.path_to(5), port.path_to(6), membership_query(test_mgid(9), port.self().gid())}) {
        EXPECT(epoll_events(level, 0) == 0);
        EXPECT(port.send(request) == 0);
        EXPECT(epoll_events(edge, long_wait) == EPOLLIN);
        EXPECT(port.receive(0, 100).result == -EINVAL);
        EXPECT(epoll_events(level, 0) == EPOLLIN);
        EXPECT(port.receive(0).tid() == request.tid());
    }
    EXPECT(epoll_events(level, 0) == 0);
}

void waiting_thread()
{
    const Probe port;
    for (const int host : {5, 6}) {
        Response response;
        std::thread waiter([&] { response = port.SaPort::receive(-1); });
        // Only makes it likely that the thread sleeps already; the result is the same if it does not.
        std::this_thread::sleep_for(50ms);
        EXPECT(port.SaPort::send(port.path_to(host)) == 0);
        waiter.join();
        EXPECT(response.ok());
        std::cout << response.content() << '\n';
    }
}

// Prints "waiting" when the device may go.
template <bool with_epoll>
void removal()
{
    const Probe port;
    const int epoll = with_epoll ? watch_with_epoll(umad_get_fd(port.id()), 0) : -1;
    EXPECT(port.ask(port.path_to(5)).ok());
    std::cout << "waiting" << std::endl;
    if (epoll_event event; with_epoll)
        EXPECT(epoll_wait(epoll, &event, 1, long_wait) == 1);
    EXPECT(port.receive(with_epoll ? 0 : -1).result == -EIO);
    EXPECT(port.send(port.path_to(5)) == -EIO);
}

// Holds the Report registration until its input ends, and prints the GID of each notice.
void own_reports()
{
    const Probe port;
    EXPECT(port.register_for_reports() >= 0);
    EXPECT(port.SaPort::ask(subscription_request(UMAD_SM_MGID_CREATED_TRAP, true)).ok());
    std::cout << "waiting" << std::endl;
    for (pollfd fds[] = {{STDIN_FILENO, POLLIN}, {port.id(), POLLIN}}; poll(fds, 2, -1) > 0 && !fds[0].revents;)
        std::cout << gid_text(read_at<GidNotice>(port.SaPort::receive(0).mad().data).gid) << std::endl;
    EXPECT(port.SaPort::ask(subscription_request(UMAD_SM_MGID_CREATED_TRAP, false)).ok());
}

} // namespace
} // namespace sacache::test

int main(int argc, char** argv) // NOLINT(bugprone-exception-escape): an abort is how a test learns of it.
{
    using namespace sacache::test;
    const std::map<std::string, void (*)()> scenarios{
        {"agent-ids", agent_ids},
        {"busy", busy},
        {"close-keeps-membership", close_keeps_membership},
        {"cm-class-free", cm_class<1>},
        {"cm-class-taken", cm_class<-EPERM>},
        {"double-answer", double_answer},
        {"duplicate-tid", duplicate_tid},
        {"duplicated-fd", duplicated_fd},
        {"header", header},
        {"header-size", header_size},
        {"late-answer", late_answer},
        {"many-segments", many_segments},
        {"no-access", no_access},
        {"no-records", no_records},
        {"nothing-queued", nothing_queued},
        {"one-segment", one_segment},
        {"own-reports", own_reports},
        {"raw-segments", raw_segments},
        {"readiness", readiness},
        {"removal-in-epoll", removal<true>},
        {"removal-in-recv", removal<false>},
        {"reports", reports},
        {"send-timeouts", send_timeouts},
        {"shared-fd", shared_fd},
        {"short-buffer", short_buffer},
        {"short-buffer-for-table", short_buffer_for_table},
        {"silence", silence},
        {"unregister-in-flight", unregister_in_flight},
        {"waiting-thread", waiting_thread},
    };
    scenarios.at(argc == 2 ? argv[1] : "")();
    return surprised;
}
