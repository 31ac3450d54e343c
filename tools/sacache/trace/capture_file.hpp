#pragma once

#include "proto/trace_messages.hpp"

#include <memory>
#include <string>

struct pcap;
struct pcap_dumper;

namespace sacache {

// Traced requests and their responses, as InfiniBand packets in a pcap file. The headers below the MAD are made up
// from the port's state, and the CRCs are zero.
class CaptureFile {
public:
    // "-" is standard output. Throws std::runtime_error, as flush() does.
    explicit CaptureFile(const std::string& path);

    void add(const TracedRequest& line);
    void flush();

private:
    void add_packet(Nanos time, Lid from, Lid to, Route route, const SaPacket& mad);

    std::string path_;
    std::unique_ptr<pcap, void (*)(pcap*)> handle_;
    std::unique_ptr<pcap_dumper, void (*)(pcap_dumper*)> file_;
    std::uint32_t sequence_ = 0;
};

} // namespace sacache
