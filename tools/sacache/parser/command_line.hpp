#pragma once

#include "base/clock.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace sacache {

// The command was typed wrongly: exit status 2. Any other exception gives 1.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Thrown by CommandLine::parse() after it has printed the help.
struct HelpShown {};

// The arguments of one subcommand, which declares its options and then calls parse().
// It is all that sees CLI11, whose header takes longer to compile than the rest of the command.
class CommandLine {
public:
    // False if the text is not what the option takes.
    using Accept = std::function<bool(const std::string&)>;

    CommandLine(const std::string& name, const std::string& summary, std::vector<std::string> arguments);
    ~CommandLine();

    // `names` is "--long" or "-s,--long". Without `help` an option is hidden.
    void flag(const char* names, bool& value, const char* help);
    void text(const char* names, const char* placeholder, std::string& value, const char* help);
    // May be given many times.
    void texts(const char* names, const char* placeholder, std::vector<std::string>& values, const char* help);
    void number(const char* names, const char* placeholder, std::optional<std::uint64_t>& value, std::uint64_t least,
                std::uint64_t most, const char* help);
    void duration(const char* names, Millis& value, const char* help);
    // `index` becomes that of the word that was given, in either letter case.
    void choice(const char* names, const std::vector<std::string>& words, std::optional<std::size_t>& index,
                const char* help);
    void custom(const char* names, const char* placeholder, const std::string& expected, const Accept& accept,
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
