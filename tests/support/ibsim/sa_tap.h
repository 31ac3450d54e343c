/* The file that programs/sa_tap.c, inside OpenSM, shares with the test. Both sides use atomic accesses. */
#pragma once

#include <stdint.h>

#define SA_TAP_VARIABLE "SA_TAP_FILE"

/* Indexed by method, then by attribute. Every SA attribute id fits in a byte; others count under 0. */
struct sa_tap {
    uint32_t received[256][256];
    uint8_t dropping[256][256];
};
