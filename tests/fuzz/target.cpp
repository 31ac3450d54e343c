#include "fuzz/target.hpp"

#include "base/fd.hpp"

#include <sys/mman.h>

namespace sacache::fuzz {
namespace {

const Target* first_target = nullptr;

} // namespace

Target::Target(const char* target_name, Run run_input, Seeds make_seeds) noexcept
    : name(target_name), run(run_input), seeds(make_seeds), next_(std::exchange(first_target, this))
{
}

const Target& Target::named(const std::string& name)
{
    std::string names;
    for (const Target* target = first_target; target; target = target->next_) {
        if (name == target->name)
            return *target;
        names += std::string(" ") + target->name;
    }
    std::fprintf(stderr, "there is no fuzz target \"%s\"; there are:%s\n", name.c_str(), names.c_str());
    std::exit(2);
}

void broken_promise(const char* promise)
{
    std::fprintf(stderr, "broken promise: %s\n", promise);
    std::abort();
}

int file_with(Bytes contents)
{
    static const Fd file(memfd_create("fuzz", MFD_CLOEXEC));
    expect(ftruncate(file.get(), std::ssize(contents)) == 0 &&
               (contents.empty() || pwrite(file.get(), contents.data(), contents.size(), 0) == std::ssize(contents)),
           "there is memory for a file");
    return file.get();
}

} // namespace sacache::fuzz
