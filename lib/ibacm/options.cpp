#include "ibacm/options.hpp"

#include "base/text/syntax.hpp"
#include "ibacm/word_file.hpp"

namespace sacache::ibacm {
namespace {

const char* read_option(const std::string& name, const std::string& value, Options& options)
{
    if (name == "timeout" && !number_syntax(options.timeout, 1, 3'600'000).accept(value))
        return "ignored: expected milliseconds, from 1 to 3600000";
    if (name == "retries" && !number_syntax(options.retries, 0, 1'000).accept(value))
        return "ignored: expected a number from 0 to 1000";
    if (name == "addr_data_file") {
        if (value.empty())
            return "ignored: expected the name of a file";
        options.hosts_file = value;
    }
    if (name == "sacache_always_send_pkey") {
        const std::string word = lower_case(value);
        const bool is_yes = word == "yes" || word == "true" || word == "1";
        if (!is_yes && word != "no" && word != "false" && word != "0")
            return "ignored: expected yes or no";
        options.always_send_pkey = is_yes;
    } else if (name.starts_with("sacache")) {
        return "ignored: the provider's only option of its own is sacache_always_send_pkey";
    }
    return nullptr;
}

} // namespace

Options read_options(const std::string& path)
{
    Options options;
    read_word_file(path, [&](const auto& words) {
        return read_option(lower_case(words[0]), words.size() > 1 ? words[1] : "", options);
    });
    return options;
}

} // namespace sacache::ibacm
