/* Puppet's report of a run. */
#include "tests/fuzz/events.h"

#include "listener/events/puppet.h"

void fuzz(const char *bytes, size_t length)
{
    struct event_list list = {0};
    puppet_read_report(&list, (struct source){read_input, &(struct input){bytes, length}}, "J");
    check_list(&list);
    if (!(list.reading.flags & READING_WHOLE))
        REQUIRE(list.reading.problem[0] && !list.count &&
                (list.reading.flags & ~READING_FOREIGN) == READING_CUT);
    list_free(&list);
}
