/*
 * libevent keeps a few bytes for each descriptor number that it has ever seen. Strewn among the
 * TLS buffers, each would pin a page for good, so they are packed together here.
 */
#include "listener/confined/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/alloc.h"
#include "listener/ipc/limits.h"

#define SPARE_HEAP_MAX (1 << 20)
/* Long enough that a stream of requests does not pay for a trim and its page faults each time. */
#define TRIM_DELAY_MS 100

static struct slot {
    uint64_t words[2];
} slots[FRONT_DESCRIPTORS_MAX];
static size_t used;
static struct event *trim;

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

static void on_trim(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    memory_trim();
}

struct event_base *memory_new_loop(void)
{
    event_set_mem_functions(allocate, resize, release);
#ifdef __GLIBC__
    /* By default the heap would grow and shrink again with every connection. */
    mallopt(M_TRIM_THRESHOLD, SPARE_HEAP_MAX);
#endif
    struct event_base *base = event_base_new();
    if (base)
        trim = evtimer_new(base, on_trim, NULL);
    return base;
}

void memory_note_activity(bool active)
{
    struct timeval delay = clock_timeval(TRIM_DELAY_MS);
    if (active)
        event_del(trim);
    else
        event_add(trim, &delay);
}

void memory_trim(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
