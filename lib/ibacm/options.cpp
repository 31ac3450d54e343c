#include "ibacm/options.hpp"

#include "ibacm/word_file.hpp"

#include <algorithm>
#include <charconv>
#include <strings.h>

namespace sacache::ibacm {
namespace {

bool is_one_of(const std::string& word, std::initializer_list<const char*> choices)
{
    return std::ranges::any_of(choices, [&](const char* choice) { return strcasecmp(word.c_str(), choice) == 0; });
}

bool read_number(const std::string& word, Millis least, Millis most, Millis& number)
{
    Millis value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc{} || end != word.data() + word.size() || value < least || value > most)
        return false;
    number = value;
    return true;
}

const char* read_option(const std::string& name, const std::string& value, Options& options)
{
    if (is_one_of(name, {"timeout"}) && !read_number(value, 1, 3'600'000, options.timeout))
        return "ignored: expected milliseconds, from 1 to 3600000";
    if (is_one_of(name, {"retries"}) && !read_number(value, 0, 1'000, options.retries))
        return "ignored: expected a number from 0 to 1000";
    if (is_one_of(name, {"addr_data_file"})) {
        if (value.empty())
            return "ignored: expected the name of a file";
        options.hosts_file = value;
    }
    if (is_one_of(name, {"sacache_always_send_pkey"})) {
        if (!is_one_of(value, {"yes", "true", "1", "no", "false", "0"}))
            return "ignored: expected yes or no";
        options.always_send_pkey = is_one_of(value, {"yes", "true", "1"});
    } else if (strncasecmp(name.c_str(), "sacache", sizeof "sacache" - 1) == 0) {
        return "ignored: the provider's only option of its own is sacache_always_send_pkey";
    }
    return nullptr;
}

} // namespace

Options read_options(const std::string& path)
{
    Options options;
    read_word_file(path, [&](const WordLine& line) {
        return read_option(line.words[0], line.words.size() > 1 ? line.words[1] : "", options);
    });
    return options;
}

} // namespace sacache::ibacm
