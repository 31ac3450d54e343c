#pragma once

#include "support/files.hpp"
#include "support/process.hpp"

namespace sacache::test {

// The remote control of meter.cpp, which describes the commands.
class Meter {
public:
    // The command gives the environment, and a tool to run the meter under if it has arguments.
    explicit Meter(Command command, const std::string& program = "bench-meter")
        : process_(running(std::move(command), program))
    {
    }

    void begin(const std::string& command, int count, int width = 1)
    {
        process_.write_line(command + " " + std::to_string(count) + " " + std::to_string(width));
    }
    double result() { return std::stod(process_.read_line()); }
    double operator()(const std::string& command, int count, int width = 1)
    {
        return begin(command, count, width), result();
    }

    // Ends the meter.
    bool passes_without_system_call(int peers) { return begin("sealed", peers), process_.wait() == 0; }
    Process& process() { return process_; }

private:
    static Command running(Command command, const std::string& program)
    {
        command.arguments.push_back(build_path("tests/bench/" + program));
        return command;
    }

    Process process_;
};

} // namespace sacache::test
