/*
 * The libibumad.so that dlopen finds under `sacache run`. dlsym on a handle ignores LD_PRELOAD, but searches the
 * object's dependencies in order. So this one defines nothing and needs libsacache and then the real libibumad:
 * the switch's functions come from the first, and every other, in any release, from the second.
 */
typedef int iso_c_forbids_an_empty_file;
