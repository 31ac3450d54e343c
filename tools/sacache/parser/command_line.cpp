#include "parser/command_line.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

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
        const std::string as_long = "--" + typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
        throw UsageError("unknown option " + typed + suggestion(as_long, long_names));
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

void CommandLine::option(const char* names, const char* placeholder, const Syntax& syntax, const std::string& help)
{
    const std::string_view all = names;
    const auto take = [syntax, name = std::string(all.substr(all.rfind(',') + 1))](const CLI::results_t& given) {
        for (const std::string& text : given)
            if (!syntax.accept(text))
                throw UsageError(name + ": " + syntax.error(text, quotation(text)));
        return true;
    };
    parser_->list(parser_->app.add_option(names, CLI::callback_t(take)), help.c_str())
        ->type_name(placeholder)
        ->take_all();
}

void CommandLine::text(const char* names, const char* placeholder, std::string& value, const char* help)
{
    option(names, placeholder, {placeholder, [&value](auto& text) { return !(value = text).empty(); }}, help);
}

void CommandLine::number(const char* names, const char* placeholder, std::optional<std::uint64_t>& value,
                         std::uint64_t min, std::uint64_t max, const char* help)
{
    option(names, placeholder, number_syntax(value, min, max), help);
}

void CommandLine::choice(const char* names, const std::vector<std::string>& words, std::optional<std::size_t>& index,
                         const char* help)
{
    option(names, "WORD", choice_syntax(index, words), fmt::format("{} ({})", help, fmt::join(words, ", ")));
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
