#pragma once

#include <map>
#include <string>

namespace sacache::test {

// Times are nanoseconds. A name that is missing was not measured.
class Results {
public:
    void set(const std::string& name, double value) { values_[name] = value; }
    // Noise only ever adds time, so of several batches the fastest is the truest.
    void keep_least(const std::string& name, double value)
    {
        if (!(value >= (*this)[name]))
            set(name, value);
    }
    // NaN if it is missing.
    double operator[](const std::string& name) const;

    // Prints the tables, and writes each of them and the data of each chart to a file in the directory.
    // Returns how many targets were missed.
    int report(const std::string& directory) const;

private:
    std::map<std::string, double> values_;
};

} // namespace sacache::test
