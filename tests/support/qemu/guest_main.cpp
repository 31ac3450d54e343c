// The main() of a test program whose cases need the guest. It takes doctest's options, boots the guest once, runs
// each chosen case there in a process of its own, and reports them in TAP.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include "support/files.hpp"
#include "support/process.hpp"

#include <filesystem>
#include <iostream>
#include <sstream>

namespace sacache::test {
namespace {

constexpr int skipped = 77;
constexpr Duration case_limit = 5min;

std::string this_program()
{
    return std::filesystem::read_symlink("/proc/self/exe");
}

Arguments this_program_with(const Arguments& options)
{
    Arguments arguments{this_program()};
    arguments.insert(arguments.end(), options.begin(), options.end());
    return arguments;
}

// Meson takes any status but 0 from a TAP test for an error, so it passes --tap and gets a skip in TAP's own form.
int boot(const Arguments& options)
{
    Command command{.arguments = this_program_with(options), .interactive = true};
    command.arguments.insert(command.arguments.begin(), source_path("tests/support/qemu/boot"));
    const int status = Process(command).wait(24h);
    if (status != skipped)
        return status;
    std::cout << "1..0 # SKIP the QEMU rig cannot run here, or has not been prepared\n";
    return std::ranges::count(options, "--tap") ? 0 : skipped;
}

Arguments list_cases(Arguments options)
{
    options.insert(options.end(), {"--list-test-cases", "--no-colors"});
    std::istringstream listing(run(Command{this_program_with(options)}.with("QEMU_RIG_CASE", "1")).out);
    Arguments names;
    int rules = 0;
    for (std::string line; std::getline(listing, line);)
        if (line.starts_with("====="))
            ++rules;
        else if (rules == 1)
            names.push_back(line);
    return names;
}

Outcome run_case(Arguments options, size_t number)
{
    options.insert(options.end(), {"--first=" + std::to_string(number), "--last=" + std::to_string(number)});
    try {
        return run(Command{this_program_with(options)}.with("QEMU_RIG_CASE", "1"), case_limit);
    } catch (const std::runtime_error& error) {
        return {1, error.what(), ""};
    }
}

int run_cases(const Arguments& options)
{
    const Arguments names = list_cases(options);
    std::cout << "1.." << names.size() << std::endl;
    bool all_passed = !names.empty();
    for (size_t number = 1; number <= names.size(); ++number) {
        const Outcome outcome = run_case(options, number);
        const size_t skip = outcome.out.find("SKIPPED: ");
        const bool is_skipped = outcome.status == 0 && skip != std::string::npos;
        const bool passed = is_skipped || (outcome.status == 0 && !contains(outcome.out, "assertions: 0 |"));
        all_passed &= passed;

        std::cout << (passed ? "ok " : "not ok ") << number << " - " << names[number - 1];
        if (is_skipped)
            std::cout << " # " << outcome.out.substr(skip, outcome.out.find('\n', skip) - skip);
        std::cout << '\n';
        // Of a case that passed, only what it has marked as a TAP comment is shown.
        std::istringstream output(outcome.out + outcome.err);
        for (std::string line; std::getline(output, line);)
            if (!passed || line.starts_with("# "))
                std::cout << (line.starts_with("# ") ? "" : "# ") << line << '\n';
        std::cout.flush();
    }
    return all_passed ? 0 : 1;
}

} // namespace
} // namespace sacache::test

int main(int argc, char** argv)
try {
    using namespace sacache::test;
    const Arguments options(argv + 1, argv + argc);
    if (getenv("QEMU_RIG_CASE") || std::ranges::count(options, "--list-test-cases") ||
        std::ranges::count(options, "-ltc"))
        return doctest::Context(argc, argv).run();
    return getenv("QEMU_RIG_GUEST") ? run_cases(options) : boot(options);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
