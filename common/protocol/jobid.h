/* Job ids: "20260301-140509-9f3a6c1d2e4b", the UTC time of creation and 48 random bits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define JOBID_LENGTH 28

struct jobid {
    char text[JOBID_LENGTH + 1];
};

struct jobid jobid_new(void);
/* A valid id is safe as a file name. `text` may be NULL. */
bool jobid_parse(const char *text, struct jobid *id);
bool jobid_equal(const struct jobid *a, const struct jobid *b);
int64_t jobid_created_ms(const struct jobid *id);

/* From the kernel, for ids and for spreading things over time. */
uint64_t jobid_random(void);
