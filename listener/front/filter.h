/* The front's system-call filter. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

/* The sanitizer's runtime needs more system calls, its options, and somewhere to report. */
#if defined(__SANITIZE_ADDRESS__)
#define BUILT_WITH_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define BUILT_WITH_ASAN 1
#endif
#endif
#ifndef BUILT_WITH_ASAN
#define BUILT_WITH_ASAN 0
#endif

/* Needs no_new_privs. Fails where the kernel or the architecture has no filter. */
bool filter_install(struct error *error);
