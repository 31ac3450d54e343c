// For what a real agent never says, or never says twice.
#pragma once

#include "integration/command/command_fixture.hpp"
#include "proto/channel.hpp"
#include "proto/run_directory.hpp"

#include <poll.h>
#include <sys/socket.h>

namespace sacache::test {

// Answers each control request with what `reply` gives for it.
class ScriptedAgent {
public:
    ScriptedAgent(const CommandFixture& place, std::function<std::string(const Json&)> reply) : reply_(std::move(reply))
    {
        setenv("SACACHE_DIR", place.directory.path().c_str(), 1);
        const RunDirectory directory;
        socket_ = directory.listen(directory.open().get());
        REQUIRE(static_cast<bool>(socket_));
        server_ = std::jthread([this](const std::stop_token& stop) {
            while (!stop.stop_requested())
                if (pollfd watched{socket_.get(), POLLIN, 0}; poll(&watched, 1, 20) == 1)
                    serve(Fd(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
        });
    }

private:
    void serve(const Fd& client)
    {
        MessageReader reader(1 << 20);
        pollfd watched{client.get(), POLLIN, 0};
        for (Message message; poll(&watched, 1, -1) == 1 && reader.read(client.get(), message) == Transfer::done;) {
            const std::string text = reply_(Json::parse(std::string(message.body.begin(), message.body.end())));
            message.body = {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
            send_message(client.get(), message);
        }
    }

    std::function<std::string(const Json&)> reply_;
    Fd socket_;
    std::jthread server_;
};

} // namespace sacache::test
