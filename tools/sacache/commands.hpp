// Each subcommand has a file in commands/, a line here and a line in main.cpp's table.
// It returns the exit status, or throws an error that names the thing, the cause and the way out.
#pragma once

#include "control.hpp"
#include "mad/address.hpp"
#include "output.hpp"
#include "parser/command_line.hpp"
#include "status_report.hpp"

namespace sacache {

int run_command(CommandLine& line);
int agent_command(CommandLine& line);
int stop_command(CommandLine& line);
int status_command(CommandLine& line);
int health_command(CommandLine& line);
int paths_command(CommandLine& line);
int groups_command(CommandLine& line);
int top_command(CommandLine& line);
int report_command(CommandLine& line);
int trace_command(CommandLine& line);
int explain_command(CommandLine& line);
int verify_command(CommandLine& line);
int listeners_command(CommandLine& line);
int metrics_command(CommandLine& line);
int warm_command(CommandLine& line);
int flush_command(CommandLine& line);
int reload_command(CommandLine& line);
int publish_command(CommandLine& line);

} // namespace sacache
