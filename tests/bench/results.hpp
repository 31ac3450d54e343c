#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

namespace sacache::test {

// The median of some rounds, and the quartiles around it. All are NaN if there was none.
struct Summary {
    double median = NAN;
    double lower = NAN;
    double upper = NAN;

    static Summary of(std::vector<double> rounds);
};

// One value a round for each name. Times are nanoseconds.
class Results {
public:
    void add(const std::string& name, double value) { rounds_[name].push_back(value); }
    Summary summary(const std::string& name) const { return Summary::of(rounds(name)); }
    double operator[](const std::string& name) const { return summary(name).median; }
    // Of the first over the second, round by round.
    Summary ratio(const std::string& first, const std::string& second) const;

    // Prints the tables, and writes each of them and the data of each chart to a file in the directory.
    void report(const std::string& directory) const;

private:
    std::vector<double> rounds(const std::string& name) const;

    std::map<std::string, std::vector<double>> rounds_;
};

} // namespace sacache::test
