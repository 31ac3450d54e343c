#include "support/files.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace sacache::test {

TempDir::TempDir() : path_(std::filesystem::canonical(std::filesystem::temp_directory_path()) / "sacache.XXXXXX")
{
    if (!mkdtemp(path_.data()))
        throw std::system_error(errno, std::generic_category(), "cannot create " + path_);
}

TempDir::~TempDir()
{
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const std::string& path)
{
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    return contents.str();
}

void write_file(const std::string& path, std::string_view contents)
{
    std::ofstream file(path, std::ios::binary);
    if (!(file << contents << std::flush))
        throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

std::string source_path(const std::string& relative)
{
    return SOURCE_DIR "/" + relative;
}

std::string build_path(const std::string& relative)
{
    return BUILD_DIR "/" + relative;
}

std::string staged_bindir()
{
    const char* prefix = getenv(tested_prefix_variable);
    return prefix ? prefix + std::string("/bin") : STAGED_BINDIR;
}

std::string staged_libdir()
{
    const char* prefix = getenv(tested_prefix_variable);
    return prefix ? prefix + std::string("/lib") : STAGED_LIBDIR;
}

} // namespace sacache::test
