#pragma once

#include "base/bytes.hpp"

#include <boost/interprocess/mapped_region.hpp>

namespace sacache {

// base/mapping.hpp's counterpart where exceptions are allowed. Empty, with the cause in errno, if mapping failed.
class MappedFile {
public:
    MappedFile() = default;
    MappedFile(int fd, std::size_t size, int protection)
    {
        namespace ipc = boost::interprocess;
        // Not ipc::file_mapping: it opens by path and follows links, so it may map another file than we checked.
        struct OpenFile {
            int fd;
            ipc::mapping_handle_t get_mapping_handle() const { return {fd, false}; }
        };
        try {
            region_ = {OpenFile{fd}, protection & PROT_WRITE ? ipc::read_write : ipc::read_only, 0, size};
        } catch (const ipc::interprocess_exception& error) {
            errno = error.get_native_error();
        }
    }

    explicit operator bool() const { return region_.get_address() != nullptr; }
    Bytes bytes() const { return {at<std::uint8_t>(), region_.get_size()}; }

    template <class T>
    T* at(std::size_t offset = 0) const
    {
        return reinterpret_cast<T*>(static_cast<std::uint8_t*>(region_.get_address()) + offset);
    }

private:
    boost::interprocess::mapped_region region_;
};

} // namespace sacache
