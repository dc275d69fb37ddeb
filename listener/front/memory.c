/*
 * libevent keeps a few bytes for each descriptor number that it has ever seen. Strewn among the
 * TLS buffers, each would pin a page for good, so they are packed together here.
 */
#include "listener/front/memory.h"

#include <event2/event.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/alloc.h"
#include "listener/front/limits.h"

#define SPARE_HEAP_MAX (1 << 20)

static struct slot {
    uint64_t words[2];
} slots[FRONT_DESCRIPTORS_MAX];
static size_t used;

static bool is_slot(const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)slots < sizeof slots;
}

static void *allocate(size_t size)
{
    return size <= sizeof *slots && used < COUNT_OF(slots) ? &slots[used++] : xrealloc(NULL, size);
}

static void *resize(void *memory, size_t size)
{
    if (!is_slot(memory))
        return xrealloc(memory, size);
    return size <= sizeof *slots ? memory : memcpy(xrealloc(NULL, size), memory, sizeof *slots);
}

static void release(void *memory)
{
    if (!is_slot(memory))
        free(memory);
}

void memory_prepare(void)
{
    event_set_mem_functions(allocate, resize, release);
#ifdef __GLIBC__
    /* By default the heap would grow and shrink again with every connection. */
    mallopt(M_TRIM_THRESHOLD, SPARE_HEAP_MAX);
#endif
}

void memory_trim(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
