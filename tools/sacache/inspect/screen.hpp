#pragma once

#include "base/clock.hpp"
#include "base/fd.hpp"

#include <csignal>
#include <optional>
#include <string>
#include <termios.h>

namespace sacache {

// Shows one frame after another: in place on a terminal, which it leaves as it found it, and in sequence elsewhere.
class Screen {
public:
    explicit Screen(bool in_place);
    Screen(const Screen&) = delete;
    Screen& operator=(const Screen&) = delete;
    ~Screen();

    static bool is_terminal();
    static bool takes_utf8();

    // Cut to the terminal's size.
    void show(std::string frame);
    // False if the user wants to quit.
    bool pause(Millis span);

private:
    void take_terminal();
    void release_terminal();
    void draw() const;

    bool in_place_;
    std::string frame_;
    std::optional<termios> keyboard_;
    sigset_t old_signals_{};
    Fd signals_;
};

} // namespace sacache
