#pragma once

#include <cstdint>
#include <string>

struct sa_tap;

namespace sacache::test {

// What has reached OpenSM's SA since the last reset, counted inside OpenSM. A request is counted before it is answered.
class SaTraffic {
public:
    explicit SaTraffic(const std::string& file);
    ~SaTraffic();
    SaTraffic(const SaTraffic&) = delete;
    SaTraffic& operator=(const SaTraffic&) = delete;

    unsigned count(uint8_t method, uint8_t attribute) const;
    unsigned total() const;
    unsigned path_queries() const;
    unsigned member_queries() const;
    unsigned joins() const;
    unsigned leaves() const;
    void reset();

    // Dropped requests are counted but never answered, as by an overloaded SA.
    void drop(uint8_t method, uint8_t attribute, bool dropping = true);

private:
    sa_tap* tap_;
};

} // namespace sacache::test
