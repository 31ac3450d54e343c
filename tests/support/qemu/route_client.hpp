#pragma once

#include "support/files.hpp"
#include "support/process.hpp"

#include <sstream>

namespace sacache::test {

// What rdma_resolve_route gave.
struct CmRoute {
    int error = 0;
    int dlid = 0;
    int sl = 0;
    // The path's other fields.
    std::string rest;
    // On the guest's clock. It is not compared.
    std::chrono::microseconds took{};

    bool operator==(const CmRoute& other) const
    {
        return error == other.error && dlid == other.dlid && sl == other.sl && rest == other.rest;
    }
};

inline std::ostream& operator<<(std::ostream& out, const CmRoute& route)
{
    return out << "errno=" << route.error << " dlid=" << route.dlid << " sl=" << route.sl << route.rest;
}

// The remote control of programs/rdma_routes.c, a plain librdmacm program.
class RouteClient {
public:
    // The command gives the environment, and any arguments that go before the program.
    explicit RouteClient(Command command) : process_(with_program(std::move(command))) {}

    CmRoute resolve(const std::string& address, int port, int type_of_service = 0)
    {
        begin(address, port, 1, type_of_service);
        return next();
    }

    // Asks for the routes to `count` consecutive ports, all at once. Call next() for each.
    void begin(const std::string& address, int first_port, int count = 1, int type_of_service = 0)
    {
        std::ostringstream line;
        line << address << ' ' << first_port << ' ' << type_of_service << ' ' << count;
        process_.write_line(line.str());
    }

    CmRoute next()
    {
        CmRoute route;
        long microseconds = 0;
        std::istringstream line(process_.read_line());
        std::getline(line >> microseconds >> route.error >> route.dlid >> route.sl, route.rest);
        route.took = std::chrono::microseconds(microseconds);
        return route;
    }

    Process& process() { return process_; }

private:
    static Command with_program(Command command)
    {
        command.arguments.push_back(build_path("tests/support/qemu/rdma-routes"));
        return command;
    }

    Process process_;
};

} // namespace sacache::test
