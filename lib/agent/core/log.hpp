// Each call writes one line on the agent's standard error, which for a self-started one is agent.log in the run
// directory. In systemd's journal the line gets its priority.
#pragma once

#include <fmt/core.h>

namespace sacache {

// From version 8, fmt checks the text against the arguments when it is compiled.
#if FMT_VERSION >= 80000
template <class... Arguments>
using FormatString = fmt::format_string<Arguments...>;
#else
template <class...>
using FormatString = fmt::string_view;
#endif

// The values are syslog's.
enum class LogPriority { error = 3, warning = 4, info = 6 };

void write_log(LogPriority priority, fmt::string_view format, fmt::format_args arguments) noexcept;

template <class... Arguments>
void log(FormatString<Arguments...> format, Arguments&&... arguments)
{
    write_log(LogPriority::info, format, fmt::make_format_args(arguments...));
}

// The agent goes on, but does less than it should.
template <class... Arguments>
void log_warning(FormatString<Arguments...> format, Arguments&&... arguments)
{
    write_log(LogPriority::warning, format, fmt::make_format_args(arguments...));
}

// Somebody has to act.
template <class... Arguments>
void log_error(FormatString<Arguments...> format, Arguments&&... arguments)
{
    write_log(LogPriority::error, format, fmt::make_format_args(arguments...));
}

} // namespace sacache
