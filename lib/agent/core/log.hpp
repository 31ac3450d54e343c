#pragma once

#include <fmt/core.h>

namespace sacache {

void write_log(fmt::string_view format, fmt::format_args arguments) noexcept;

// One line on the agent's standard error, which for a self-started one is agent.log in the run directory.
template <class... Arguments>
void log(fmt::format_string<Arguments...> format, Arguments&&... arguments)
{
    write_log(format, fmt::make_format_args(arguments...));
}

} // namespace sacache
