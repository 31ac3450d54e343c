#include "ibacm/hosts_file.hpp"

#include "ibacm/log.hpp"
#include "ibacm/word_file.hpp"
#include "mad/address.hpp"

#include <utility>

namespace sacache::ibacm {
namespace {

std::optional<Address> parse_host(const std::string& word)
{
    std::array<std::uint8_t, 16> bytes{};
    for (const int family : {AF_INET, AF_INET6})
        if (inet_pton(family, word.c_str(), bytes.data()) == 1)
            return Address(IpAddress::of(family, bytes.data()));
    return Address::named(word);
}

const char* add_host(const std::vector<std::string>& words, Hosts& hosts)
{
    if (words.size() < 2)
        return "ignored: expected a name or an IP address, a blank, and a GID";
    const auto address = parse_host(words[0]);
    const auto gid = parse_as<Gid>(words[1]);
    if (!address)
        return "ignored: the name is longer than 64 characters";
    if (!gid || gid->guid() == Guid{} || gid->is_multicast())
        return "ignored: the second word is not a port's GID, such as fe80::2:c903:0:1";

    // The last line counts, as with the stock provider.
    Gid& entry = hosts.try_emplace(*address, *gid).first->second;
    return std::exchange(entry, *gid) == *gid ? nullptr : "replaces an earlier line that has another GID";
}

} // namespace

std::optional<Hosts> HostsFile::read_if_changed()
{
    Version version{};
    if (struct stat file; stat(path_.c_str(), &file) == 0)
        version = {static_cast<std::int64_t>(file.st_ino), file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    else if (errno != ENOENT)
        version = {-errno};
    if (std::exchange(version_, version) == version)
        return {};

    Hosts hosts;
    if (!read_word_file(path_, [&](const auto& words) { return add_host(words, hosts); }))
        return {};
    log_line(path_.c_str(), (std::to_string(hosts.size()) + " addresses").c_str());
    return hosts;
}

} // namespace sacache::ibacm
