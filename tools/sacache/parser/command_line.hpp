#pragma once

#include "base/text/syntax.hpp"

#include <memory>

namespace sacache {

// The command was typed wrongly: exit status 2. Any other exception gives 1.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Thrown by CommandLine::parse() after it has printed the help.
struct HelpShown {};

// The arguments of one subcommand, which declares its options and then calls parse().
// Only this class includes CLI11, whose header takes longer to compile than the rest of the command.
class CommandLine {
public:
    CommandLine(const std::string& name, const std::string& summary, std::vector<std::string> arguments);
    ~CommandLine();

    // `names` is "--long" or "-s,--long". Without `help` an option is hidden.
    void flag(const char* names, bool& value, const char* help);
    // An option that takes a value.
    void option(const char* names, const char* placeholder, const Syntax& syntax, const std::string& help);
    void text(const char* names, const char* placeholder, std::string& value, const char* help);
    void number(const char* names, const char* placeholder, std::optional<std::uint64_t>& value, std::uint64_t min,
                std::uint64_t max, const char* help);
    // `index` becomes that of the word that was given, in either letter case.
    void choice(const char* names, const std::vector<std::string>& words, std::optional<std::size_t>& index,
                const char* help);
    void json_flag(bool& value) { flag("--json", value, "Print JSON"); }

    // The arguments that are not options.
    void operands(const char* placeholder, std::vector<std::string>& values, const char* help);
    // Another program's command line: all from the first operand on, options included.
    void program(std::vector<std::string>& words, const char* help);

    // Text for the end of the help, such as examples.
    void footer(const std::string& text);

    // Throws UsageError or HelpShown.
    void parse();

private:
    struct Parser;
    std::unique_ptr<Parser> parser_;
};

} // namespace sacache
