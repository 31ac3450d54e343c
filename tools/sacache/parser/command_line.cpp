#include "parser/command_line.hpp"

#include "base/text/text.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/format.h>

namespace sacache {

struct CommandLine::Parser {
    CLI::App app;
    std::vector<std::string> arguments;
    std::vector<std::string> long_names{"--help"};
    std::vector<std::string>* operands = nullptr;
    bool operands_end_options = false;

    Parser(const std::string& name, const std::string& summary) : app(summary + '.', "sacache " + name) {}

    CLI::Option* list(CLI::Option* option, const char* help)
    {
        if (!help)
            return option->group("");
        for (const std::string& name : option->get_lnames())
            long_names.push_back("--" + name);
        return option->description(help);
    }

    // Returns the options. CLI11 has no suggestion for a mistyped one, and would split the operand "[a,b]" in two.
    std::vector<std::string> set_operands_aside()
    {
        std::vector<std::string> options;
        bool options_ended = false;
        for (std::size_t i = 0; i < arguments.size(); ++i) {
            const std::string& word = arguments[i];
            if (word == "--" && !options_ended) {
                options_ended = true;
            } else if (options_ended || word.size() < 2 || word[0] != '-') {
                if (!operands)
                    throw UsageError(fmt::format("unexpected argument \"{}\"", word));
                operands->push_back(word);
                options_ended |= operands_end_options;
            } else {
                options.push_back(word);
                if (const CLI::Option& option = find_option(word);
                    word == name_in(word) && option.get_expected_min() > 0) {
                    if (++i == arguments.size())
                        throw UsageError(fmt::format("{0} needs a value: {0} {1}", word, option.get_type_name()));
                    options.push_back(arguments[i]);
                }
            }
        }
        return options;
    }

    static std::string name_in(const std::string& word) { return word.substr(0, word[1] == '-' ? word.find('=') : 2); }

    const CLI::Option& find_option(const std::string& word) const
    {
        if (const CLI::Option* option = app.get_option_no_throw(name_in(word)))
            return *option;
        const std::string typed = word.substr(0, word.find('='));
        const std::string nearest = nearest_long_name(typed);
        throw UsageError(
            fmt::format("unknown option {}{}", typed, nearest.empty() ? "" : "; did you mean --" + nearest + "?"));
    }

    std::string nearest_long_name(const std::string& typed) const
    {
        std::vector<std::string> bare;
        bare.reserve(long_names.size());
        for (const std::string& name : long_names)
            bare.push_back(name.substr(2));
        return nearest_word(typed.substr(std::min(typed.find_first_not_of('-'), typed.size())), bare);
    }
};

CommandLine::CommandLine(const std::string& name, const std::string& summary, std::vector<std::string> arguments)
    : parser_(std::make_unique<Parser>(name, summary))
{
    parser_->arguments = std::move(arguments);
    parser_->app.set_help_flag("-h,--help", "Print this help");
    parser_->app.get_formatter()->label("Positionals", "Arguments");
    parser_->app.get_formatter()->column_width(32);
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const char* names, bool& value, const char* help)
{
    parser_->list(parser_->app.add_flag_callback(names, [&value] { value = true; }), help);
}

void CommandLine::custom(const char* names, const char* placeholder, const std::string& expected, const Accept& accept,
                         const char* help)
{
    const std::string_view all = names;
    const auto take = [=, name = std::string(all.substr(all.rfind(',') + 1))](const CLI::results_t& given) {
        for (const std::string& text : given)
            if (!accept(text))
                throw UsageError(fmt::format("{}: expected {}, found \"{}\"", name, expected, text));
        return true;
    };
    parser_->list(parser_->app.add_option(names, CLI::callback_t(take)), help)->type_name(placeholder)->take_all();
}

void CommandLine::text(const char* names, const char* placeholder, std::string& value, const char* help)
{
    custom(
        names, placeholder, placeholder, [&value](const std::string& text) { return !(value = text).empty(); }, help);
}

void CommandLine::texts(const char* names, const char* placeholder, std::vector<std::string>& values, const char* help)
{
    const auto accept = [&values](const std::string& text) { return !values.emplace_back(text).empty(); };
    custom(names, placeholder, placeholder, accept, help);
}

void CommandLine::number(const char* names, const char* placeholder, std::optional<std::uint64_t>& value,
                         std::uint64_t least, std::uint64_t most, const char* help)
{
    const auto accept = [&value, least, most](const std::string& text) {
        value = parse_number(text);
        return value && *value >= least && *value <= most;
    };
    custom(names, placeholder, fmt::format("a number from {} to {}, in decimal or after 0x", least, most), accept,
           help);
}

void CommandLine::duration(const char* names, Millis& value, const char* help)
{
    const auto accept = [&value](const std::string& text) { return (value = parse_duration(text).value_or(-1)) >= 0; };
    custom(names, "TIME", "seconds, or a duration such as 500ms, 30s or 15m", accept, help);
}

void CommandLine::choice(const char* names, const std::vector<std::string>& words, std::optional<std::size_t>& index,
                         const char* help)
{
    const auto accept = [&index, words](const std::string& text) {
        index = std::ranges::find(words, lower_case(text)) - words.begin();
        return *index < words.size();
    };
    const std::string listed = fmt::format("{}", fmt::join(words, ", "));
    custom(names, "WORD", "one of " + listed, accept, fmt::format("{} ({})", help, listed).c_str());
}

void CommandLine::operands(const char* placeholder, std::vector<std::string>& values, const char* help)
{
    parser_->operands = &values;
    parser_->app.add_option(placeholder, CLI::callback_t(), help)->type_name("");
}

void CommandLine::program(std::vector<std::string>& words, const char* help)
{
    operands("COMMAND...", words, help);
    parser_->operands_end_options = true;
}

void CommandLine::footer(const std::string& text)
{
    parser_->app.footer(text);
}

void CommandLine::parse()
{
    const std::vector<std::string> options = parser_->set_operands_aside();
    try {
        parser_->app.parse(std::vector(options.rbegin(), options.rend()));
    } catch (const CLI::CallForHelp&) {
        fmt::print("{}", parser_->app.help());
        throw HelpShown{};
    } catch (const CLI::Error& error) {
        throw UsageError(error.what());
    }
}

} // namespace sacache
