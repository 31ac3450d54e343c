#pragma once

#include <string>
#include <string_view>

namespace sacache::test {

// A new directory under $TMPDIR, removed with its contents at the end of the scope.
class TempDir {
public:
    TempDir();
    ~TempDir();
    TempDir(const TempDir&) = delete;
    TempDir& operator=(const TempDir&) = delete;

    const std::string& path() const { return path_; }
    std::string operator/(const std::string& name) const { return path_ + "/" + name; }

private:
    std::string path_;
};

// Empty if the file cannot be read.
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view contents);

std::string source_path(const std::string& relative);
std::string build_path(const std::string& relative);
// Where the build tree has the product, laid out as it is installed. If this variable is set, the tests run the
// sacache that is installed in its bin and lib instead.
inline constexpr const char* tested_prefix_variable = "TESTED_PREFIX";
std::string staged_bindir();
std::string staged_libdir();

inline bool contains(std::string_view text, std::string_view part)
{
    return text.find(part) != std::string_view::npos;
}

} // namespace sacache::test
