// Cuts a QoS policy into tokens exactly where OpenSM does. Its keywords need no space around them, even inside a name.
#pragma once

#include <cstddef>
#include <string_view>

namespace sacache::qos {

struct Token {
    enum class Kind { keyword, node_type, number, text, sign, end };

    Kind kind = Kind::end;
    // A keyword is in lower case and has no spaces. The rest is as written, without quotes.
    std::string_view text;
    std::size_t line = 1;
    // Where it starts in the file.
    std::size_t offset = 0;
};

class Tokenizer {
public:
    // Refers to `text`.
    explicit Tokenizer(std::string_view text) : text_(text), last_newline_(text.rfind('\n')) {}

    Token next();

private:
    // What an earlier keyword on the same line has made of the rest of it.
    struct LineState {
        bool is_description = false;
        bool has_names = false;
        bool has_node_types = false;
    };

    void skip_space();
    Token take(Token::Kind kind, std::size_t size);

    std::string_view text_;
    std::size_t last_newline_;
    std::size_t offset_ = 0;
    std::size_t line_ = 1;
    LineState state_;
};

} // namespace sacache::qos
