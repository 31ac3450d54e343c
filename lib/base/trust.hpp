#pragma once

#include <sys/stat.h>
#include <unistd.h>

namespace sacache {

inline bool is_trusted_user(uid_t user)
{
    return user == 0 || user == geteuid();
}

// Only root and we ourselves can have written it.
inline bool is_trusted_file(const struct stat& file)
{
    return is_trusted_user(file.st_uid) && (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

} // namespace sacache
