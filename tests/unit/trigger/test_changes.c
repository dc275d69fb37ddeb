/* Random fleets, gathered by resource. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "trigger/output/change_view.h"

#define HOSTS 24
#define RESOURCES 6

struct fleet_events {
    char names[HOSTS][8];
    struct host hosts[HOSTS];
    enum event_status statuses[HOSTS][RESOURCES]; /* EVENT_UNSTATED for no event */
    size_t variants[HOSTS][RESOURCES];
};

static void invent(struct fleet_events *fleet, uint64_t *seed)
{
    for (size_t resource = 0; resource < RESOURCES; resource++) {
        size_t kinds = (size_t)1 << random_below(seed, 8);
        size_t usual = random_below(seed, EVENT_SKIPPED + 1);
        for (size_t host = 0; host < HOSTS; host++) {
            fleet->statuses[host][resource] = (enum event_status)(
                random_below(seed, 5) ? usual : random_below(seed, EVENT_SKIPPED + 1));
            fleet->variants[host][resource] = random_below(seed, kinds);
        }
    }
    for (size_t host = 0; host < HOSTS; host++) {
        snprintf(fleet->names[host], sizeof fleet->names[host], "web%zu", host);
        fleet->hosts[host] = (struct host){.name = fleet->names[host]};
    }
}

/* The hosts answer in steps of `stride`, which has no factor in common with their number. */
static void gather(struct changes *changes, const struct fleet_events *fleet, size_t stride)
{
    for (size_t turn = 0; turn < HOSTS; turn++) {
        size_t host = (turn + 1) * stride % HOSTS;
        struct answer answer = {0};
        struct buffer packed = {0};
        for (size_t resource = 0; resource < RESOURCES; resource++) {
            char name[] = {(char)('A' + resource), '\0'};
            char message[24];
            snprintf(message, sizeof message, "%zu", fleet->variants[host][resource]);
            struct resource_event event = {name, .status = fleet->statuses[host][resource],
                                           .message = message};
            if (event.status)
                event_pack(&packed, &event);
        }
        answer_add_events(&answer, &packed);
        changes_add(changes, host, &answer);
        buffer_free(&packed);
        answer_free(&answer);
    }
    changes_arrange(changes);
}

static char *view_of(const struct changes *changes)
{
    struct change_view view = {changes, .width = 80, .lines_max = SIZE_MAX};
    struct buffer text = {0};
    for (size_t at = 0; at < changes->block_count;)
        at = change_view_add(&text, &view, at);
    return buffer_take(&text);
}

static void check_blocks(const struct changes *changes, const struct fleet_events *fleet)
{
    size_t shown[HOSTS][RESOURCES] = {0};
    for (size_t i = 0; i < changes->block_count; i++) {
        const struct change_block *block = &changes->blocks[i];
        size_t resource = (size_t)(block->event->resource[0] - 'A');
        size_t example = fleet->variants[block->example][resource];
        struct buffer text = spool_contents(block->text);
        assert_int_equal(strtol(text.data, NULL, 10), example);
        buffer_free(&text);
        for (size_t j = 0; j < block->host_count; j++) {
            size_t host = block->hosts[j];
            shown[host][resource]++;
            assert_int_equal(fleet->statuses[host][resource], block->event->status);
            assert_true(block->variants > 1 || fleet->variants[host][resource] == example);
        }
        assert_int_equal(block->event->status >= EVENT_FAILED, i >= changes->first_failure);
        if (i && i < changes->first_failure)
            assert_true(block->host_count <= block[-1].host_count);
        if (i > changes->first_failure)
            assert_true(block->event->status >= block[-1].event->status);
    }
    for (size_t host = 0; host < HOSTS; host++)
        for (size_t resource = 0; resource < RESOURCES; resource++)
            assert_int_equal(shown[host][resource], fleet->statuses[host][resource] != 0);
}

TEST(every_event_is_in_one_true_block_whatever_order_the_hosts_answer_in)
{
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        struct fleet_events fleet;
        invent(&fleet, &seed);
        struct hosts hosts = {fleet.hosts, HOSTS};
        struct changes first = {.hosts = &hosts};
        struct changes second = {.hosts = &hosts};
        gather(&first, &fleet, 1);
        gather(&second, &fleet, 7);
        check_blocks(&first, &fleet);
        char *views[] = {view_of(&first), view_of(&second)};
        assert_string_equal(views[0], views[1]);
        free(views[0]);
        free(views[1]);
        changes_free(&first);
        changes_free(&second);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_event_is_in_one_true_block_whatever_order_the_hosts_answer_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
