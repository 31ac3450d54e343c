#include "support/ibsim/sa_traffic.hpp"

#include "support/ibsim/sa_tap.h"

#include <atomic>
#include <fcntl.h>
#include <infiniband/umad_sa.h>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>

namespace sacache::test {

SaTraffic::SaTraffic(const std::string& file)
{
    const int fd = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    const bool sized = ftruncate(fd, sizeof *tap_) == 0;
    tap_ = static_cast<sa_tap*>(mmap(nullptr, sizeof *tap_, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
    if (!sized || tap_ == MAP_FAILED)
        throw std::system_error(errno, std::generic_category(), "cannot map " + file);
    close(fd);
}

SaTraffic::~SaTraffic()
{
    munmap(tap_, sizeof *tap_);
}

unsigned SaTraffic::count(uint8_t method, uint8_t attribute) const
{
    return std::atomic_ref(tap_->received[method][attribute]);
}

unsigned SaTraffic::total() const
{
    unsigned sum = 0;
    for (auto& by_attribute : tap_->received)
        for (auto& counter : by_attribute)
            sum += std::atomic_ref(counter);
    return sum;
}

unsigned SaTraffic::path_queries() const
{
    return count(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC) + count(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_PATH_REC);
}

unsigned SaTraffic::member_queries() const
{
    return count(UMAD_METHOD_GET, UMAD_SA_ATTR_MCMEMBER_REC) +
           count(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_MCMEMBER_REC);
}

unsigned SaTraffic::joins() const
{
    return count(UMAD_METHOD_SET, UMAD_SA_ATTR_MCMEMBER_REC);
}

unsigned SaTraffic::leaves() const
{
    return count(UMAD_SA_METHOD_DELETE, UMAD_SA_ATTR_MCMEMBER_REC);
}

void SaTraffic::reset()
{
    for (auto& by_attribute : tap_->received)
        for (auto& counter : by_attribute)
            std::atomic_ref(counter).store(0);
}

void SaTraffic::drop(uint8_t method, uint8_t attribute, bool dropping)
{
    std::atomic_ref(tap_->dropping[method][attribute]).store(dropping);
}

} // namespace sacache::test
