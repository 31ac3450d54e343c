#include "support/client.hpp"

#include "support/files.hpp"

#include <sstream>

namespace sacache::test {
namespace {

Command running(Command command, const std::string& program)
{
    command.arguments.push_back(program);
    return command;
}

std::string encode(const std::vector<Request>& requests)
{
    return " " + to_hex({reinterpret_cast<const uint8_t*>(requests.data()), requests.size() * sizeof(Request)});
}

std::vector<Response> decode(const std::string& line)
{
    std::istringstream words(line);
    std::vector<Response> responses;
    Response response;
    for (std::string hex; words >> response.result >> response.length >> hex;) {
        response.buffer = from_hex(hex.substr(1));
        responses.push_back(response);
    }
    if (!words.eof())
        throw std::runtime_error("the client printed something else than a response: " + line);
    return responses;
}

} // namespace

RemoteControl::RemoteControl(Command command, const std::string& program)
    : process_(running(std::move(command), program))
{
}

std::string RemoteControl::tell(const std::string& command)
{
    process_.write_line(command);
    return process_.read_line();
}

void RemoteControl::expect_success(const std::string& command)
{
    if (const auto reply = tell(command); reply != "0")
        throw std::runtime_error("the client's \"" + command + "\" gave " + reply + "\n" + process_.errors());
}

Client::Client(Command command) : Client(std::move(command), program())
{
    expect_success("register-sa");
}

Client::Client(Command command, const std::string& program) : RemoteControl(std::move(command), program)
{
    expect_success("open");
}

std::string Client::program()
{
    return build_path("tests/support/client/umad-client");
}

void Client::open_port()
{
    expect_success("open");
    expect_success("register-sa");
}

void Client::close_port()
{
    expect_success("close");
}

void Client::wait_with(const Waiting& waiting)
{
    expect_success("wait-with " + waiting.call + (waiting.in_other_thread ? " 1" : " 0"));
}

Response Client::ask(const Request& request)
{
    return ask_all({request}).at(0);
}

int Client::send(const Request& request)
{
    return std::stoi(tell("send" + encode({request})));
}

Response Client::receive(Duration timeout)
{
    return decode(tell("receive " + std::to_string(timeout.count()))).at(0);
}

unsigned Client::join_state(const RawGid& mgid, const RawGid& port)
{
    auto query = group_query(mgid).add_components(UMAD_SA_MCM_COMP_MASK_PORT_GID);
    std::ranges::copy(port, query.member().portgid);
    // The SA tells the bits only to a trusted caller.
    const auto response = ask(with_sa_key(query));
    return response.ok() ? response.member().scope_state & 0xf : 0;
}

void Client::begin_asking(const std::vector<Request>& requests, int threads)
{
    process().write_line("ask " + std::to_string(threads) + encode(requests));
}

std::vector<Response> Client::responses()
{
    return decode(process().read_line(3 * wait_limit));
}

std::vector<Response> Client::ask_all(const std::vector<Request>& requests, int threads)
{
    begin_asking(requests, threads);
    return responses();
}

void Client::begin_timing(const std::vector<Request>& requests)
{
    being_timed_ = requests.size();
    process().write_line("time" + encode(requests));
}

std::chrono::microseconds Client::time_taken()
{
    size_t successes = 0;
    long microseconds = 0;
    std::istringstream(process().read_line(3 * wait_limit)) >> successes >> microseconds;
    if (successes != being_timed_)
        throw std::runtime_error(std::to_string(being_timed_ - successes) + " requests failed");
    return std::chrono::microseconds(microseconds);
}

Response Client::ask_in_child(const Request& request)
{
    auto response = decode(tell("in-child ask 1" + encode({request}))).at(0);
    if (const auto status = process().read_line(); status != "0")
        throw std::runtime_error("the child ended with wait status " + status);
    return response;
}

pid_t Client::fork_sleeper()
{
    return std::stoi(tell("fork-sleeper"));
}

} // namespace sacache::test
