/* Numbers, times, sizes and switches as people type them. Errors quote the text and show a form. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

/* A number of hosts: "10", or "25%" of the targets. */
struct share {
    int64_t amount;
    bool percent;
};

struct span_text {
    char text[32];
};

bool units_number(const char *text, int64_t least, int64_t most, int64_t *number,
                  struct error *error);
/* "90", "90s", "500ms", "5m", "2h", "7d", "1.5s", "1h30m"; ten years at most. */
bool units_duration(const char *text, int64_t *span_ms, struct error *error);
/* "4096", "64K", "1M", "2GiB"; always powers of two. */
bool units_size(const char *text, int64_t *bytes, struct error *error);
/* yes, true, on or 1; no, false, off or 0. */
bool units_switch(const char *text, bool *on, struct error *error);
bool units_share(const char *text, struct share *share, struct error *error);

/* "350ms", "4.2s", "5m10s", "3h", "12d": rounded for reading. */
struct span_text units_span(int64_t span_ms);
