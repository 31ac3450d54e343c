#include "inspect/screen.hpp"

#include "base/text/text.hpp"
#include "output.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sstream>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

namespace sacache {
namespace {

void send_to_terminal(const std::string& text)
{
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
}

std::string cut_to_width(std::string line, std::size_t width)
{
    while (display_width(line) > width) {
        while ((line.back() & 0xc0) == 0x80)
            line.pop_back();
        line.pop_back();
    }
    return line;
}

} // namespace

Screen::Screen(bool in_place) : in_place_(in_place)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH})
        sigaddset(&signals, number);
    signals_.reset(signalfd(-1, &signals, SFD_CLOEXEC));
    if (!signals_)
        throw std::system_error(errno, std::generic_category(), "cannot watch for signals");
    sigprocmask(SIG_BLOCK, &signals, &old_signals_);
    take_terminal();
}

Screen::~Screen()
{
    release_terminal();
    sigprocmask(SIG_SETMASK, &old_signals_, nullptr);
}

bool Screen::is_terminal()
{
    const char* kind = std::getenv("TERM");
    return isatty(STDOUT_FILENO) && kind && std::string_view(kind) != "dumb";
}

bool Screen::takes_utf8()
{
    for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"})
        if (const char* value = std::getenv(name); value && *value)
            return lower_case(value).find("utf") != std::string::npos;
    return false;
}

void Screen::take_terminal()
{
    if (!in_place_)
        return;
    if (termios settings{}; tcgetattr(STDIN_FILENO, &settings) == 0) {
        keyboard_ = settings;
        settings.c_lflag &= ~(ICANON | ECHO);
        tcsetattr(STDIN_FILENO, TCSANOW, &settings);
    }
    // The alternate screen, with no cursor.
    send_to_terminal("\x1b[?1049h\x1b[?25l");
}

void Screen::release_terminal()
{
    if (in_place_)
        send_to_terminal("\x1b[?25h\x1b[?1049l");
    if (keyboard_)
        tcsetattr(STDIN_FILENO, TCSANOW, &*keyboard_);
}

void Screen::show(std::string frame)
{
    frame_ = std::move(frame);
    if (in_place_)
        return draw();
    fmt::print("{}\n", frame_);
    if (std::fflush(stdout) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot write the output");
}

void Screen::draw() const
{
    if (!in_place_)
        return;
    winsize size{};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0)
        size = {.ws_row = 24, .ws_col = 80};
    std::istringstream lines(frame_);
    std::string text = "\x1b[H";
    std::string line;
    for (int row = 0; row < size.ws_row && std::getline(lines, line); ++row)
        text += (row ? "\n" : "") + cut_to_width(line, size.ws_col - 1) + "\x1b[K";
    send_to_terminal(text + "\x1b[J");
}

bool Screen::pause(Millis span)
{
    const Millis deadline = precise_now() + span;
    for (Millis left = span; left > 0; left = deadline - precise_now()) {
        pollfd watched[] = {{signals_.get(), POLLIN, 0}, {keyboard_ ? STDIN_FILENO : -1, POLLIN, 0}};
        const timespec timeout = to_timespec(left);
        ppoll(watched, 2, &timeout, nullptr);
        if (char key = 0; watched[1].revents && (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q'))
            return false;
        signalfd_siginfo signal{};
        if (!watched[0].revents || read(signals_.get(), &signal, sizeof signal) != sizeof signal)
            continue;
        if (signal.ssi_signo == SIGTSTP) {
            release_terminal();
            raise(SIGSTOP);
            take_terminal();
        } else if (signal.ssi_signo != SIGWINCH) {
            return false;
        }
        draw();
    }
    return true;
}

} // namespace sacache
