#include "qos/policy_tokens.hpp"

#include "base/text/text.hpp"

#include <algorithm>
#include <array>

namespace sacache::qos {
namespace {

using namespace std::string_view_literals;

// Each also ends its block after "end-".
constexpr std::array block_keywords{
    "qos-ulps"sv,     "port-groups"sv, "port-group"sv, "qos-setup"sv, "vlarb-tables"sv,    "vlarb-scope"sv,
    "sl2vl-tables"sv, "sl2vl-scope"sv, "qos-levels"sv, "qos-level"sv, "qos-match-rules"sv, "qos-match-rule"sv,
};
// Numbers and signs after these are part of a name.
constexpr std::array name_keywords{
    "name:"sv,      "port-name:"sv,   "partition:"sv, "group:"sv,       "across:"sv,
    "across-to:"sv, "across-from:"sv, "source:"sv,    "destination:"sv, "qos-level-name:"sv,
};
constexpr std::array value_keywords{
    "use:"sv,       "node-type:"sv,   "port-guid:"sv,  "vlarb-high:"sv, "vlarb-low:"sv,   "vl-high-limit:"sv,
    "to:"sv,        "from:"sv,        "sl:"sv,         "mtu-limit:"sv,  "path-bits:"sv,   "rate-limit:"sv,
    "qos-class:"sv, "packet-life:"sv, "service-id:"sv, "pkey:"sv,       "sl2vl-table:"sv,
};
// The word before the sign may be in any case.
constexpr std::array ulp_keywords{
    "default:"sv,
    "sdp:"sv,
    "rds:"sv,
    "iser:"sv,
    "ipoib:"sv,
    "sdp,port-num"sv,
    "rds,port-num"sv,
    "iser,port-num"sv,
    "ipoib,pkey"sv,
    "srp,target-port-guid"sv,
    "any,service-id"sv,
    "any,pkey"sv,
    "any,target-port-guid"sv,
    "any,source-port-guid"sv,
    "any,source-target-port-guid"sv,
};
constexpr std::array node_types{"ca"sv, "switch"sv, "router"sv, "self"sv, "all"sv};

std::size_t end_of_run(std::string_view text, std::string_view characters, std::size_t from = 0)
{
    return std::min(text.find_first_not_of(characters, from), text.size());
}

// How much of the start of `text` is `keyword`, whose sign may have blanks around it. Zero if it is not there.
std::size_t size_of_match(std::string_view text, std::string_view keyword, bool in_any_case)
{
    if ((text[0] | 0x20) != keyword[0])
        return 0;
    const std::string_view word = keyword.substr(0, keyword.find_first_of(":,"));
    const std::string_view start = text.substr(0, word.size());
    if (in_any_case ? lower_case(start) != word : start != word)
        return 0;
    if (word == keyword)
        return word.size();
    const std::size_t sign = end_of_run(text, " \t", word.size());
    if (!text.substr(sign).starts_with(keyword[word.size()]))
        return 0;
    const std::size_t after = end_of_run(text, " \t", sign + 1);
    const std::string_view rest = keyword.substr(word.size() + 1);
    return text.substr(after).starts_with(rest) ? after + rest.size() : 0;
}

struct Match {
    std::string_view keyword;
    std::size_t size = 0;
};

template <std::size_t count>
Match longest_match(std::string_view text, const std::array<std::string_view, count>& keywords,
                    bool in_any_case = false)
{
    Match longest;
    for (const std::string_view keyword : keywords)
        if (const std::size_t size = size_of_match(text, keyword, in_any_case); size > longest.size)
            longest = {keyword, size};
    return longest;
}

Match keyword_at(std::string_view text)
{
    constexpr std::string_view end = "end-";
    if (text.starts_with(end) && text != end) {
        const std::size_t size = longest_match(text.substr(end.size()), block_keywords).size;
        return size ? Match{text.substr(0, end.size() + size), end.size() + size} : Match{};
    }
    return std::ranges::max({longest_match(text, block_keywords), longest_match(text, name_keywords),
                             longest_match(text, value_keywords), longest_match(text, ulp_keywords, true)},
                            {}, &Match::size);
}

std::size_t size_of_number(std::string_view text)
{
    const bool has_prefix = text.starts_with("0x") || text.starts_with("0X");
    const std::size_t hex = has_prefix ? end_of_run(text, "0123456789abcdefABCDEF", 2) : 0;
    return hex > 2 ? hex : end_of_run(text, "0123456789");
}

} // namespace

Token Tokenizer::next()
{
    using enum Token::Kind;
    skip_space();
    const std::string_view rest = text_.substr(offset_);
    if (rest.empty())
        return take(end, 0);

    if (const auto [word, size] = keyword_at(rest); size > 0) {
        if (state_.is_description)
            return take(text, size);
        state_.is_description = word == "use:";
        state_.has_names |= std::ranges::count(name_keywords, word) > 0;
        state_.has_node_types |= word == "node-type:";
        Token token = take(keyword, size);
        token.text = word;
        return token;
    }
    if (const std::size_t size = longest_match(rest, node_types, true).size)
        return take(state_.has_node_types ? node_type : text, size);

    const bool is_literal = state_.is_description || state_.has_names;
    if (const std::size_t size = size_of_number(rest))
        return take(is_literal ? text : number, size);
    if (rest[0] == ',')
        return take(state_.is_description ? text : sign, 1);
    if (rest[0] == '-' || rest[0] == ':' || rest[0] == '*')
        return take(is_literal ? text : sign, 1);
    if (const std::size_t closing = rest[0] == '"' ? rest.find('"', 1) : rest.npos; closing != rest.npos) {
        Token token = take(text, closing + 1);
        token.text = rest.substr(1, closing - 1);
        return token;
    }
    return take(text, std::max<std::size_t>(end_of_run(rest, " \t"), 1));
}

// Blanks inside a description are part of it, and a comment is one only if a newline ends it.
void Tokenizer::skip_space()
{
    for (;;) {
        const std::size_t at = end_of_run(text_, " \t", offset_);
        const bool has_newline = last_newline_ != text_.npos && at <= last_newline_;
        const bool is_comment = has_newline && text_[at] == '#' && (at == offset_ || !state_.is_description);
        if (!is_comment && !(has_newline && text_[at] == '\n')) {
            offset_ = state_.is_description ? offset_ : at;
            return;
        }
        offset_ = text_.find('\n', at) + 1;
        ++line_;
        state_ = {};
    }
}

Token Tokenizer::take(Token::Kind kind, std::size_t size)
{
    const Token token{kind, text_.substr(offset_, size), line_, offset_};
    offset_ += size;
    line_ += std::ranges::count(token.text, '\n');
    return token;
}

} // namespace sacache::qos
