#pragma once

#include "inspect/latency.hpp"

#include <nlohmann/json.hpp>

namespace sacache {

using Labels = std::vector<std::pair<std::string, std::string>>;

Labels with_label(Labels labels, const char* name, const std::string& value);

// Samples for Prometheus. It keeps those of each family together, as the text format demands.
class Metrics {
public:
    void gauge(const char* name, const char* help, const Labels& labels, double value);
    void counter(const char* name, const char* help, const Labels& labels, double value);
    void histogram(const char* name, const char* help, const Labels& labels, const Latency& latency);

    std::string text(bool as_json) const;

private:
    struct Family {
        std::string name;
        std::string lines;
        nlohmann::json samples = nlohmann::json::array();

        void add(const char* suffix, const Labels& labels, double value);
    };

    Family& family(const std::string& name, const char* type, const char* help);

    std::vector<Family> families_;
};

} // namespace sacache
