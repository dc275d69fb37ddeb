#include "tests/unit/unit.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "trigger/net/helper.h"

#define ORDERS 300
#define LARGE ((size_t)300 << 10) /* more than a socket holds */
#define QUIT (-1)

struct test {
    struct event_base *base;
    struct helper *helper;
    uint64_t answers;
    bool died;
};

static size_t size_of(uint64_t id)
{
    return id % 100 == 1 ? LARGE : id % 7;
}

/* Sends back the bytes, and the number that the order's descriptor holds. */
static void echo(struct helper *tool, const struct message *order)
{
    if (order->type == QUIT)
        _exit(0);
    eventfd_t number = 0;
    int fd = helper_take_fd(tool);
    eventfd_read(fd, &number);
    close(fd);
    helper_answer(tool,
                  &(struct message){0, order->id, (int64_t)number, order->bytes, order->length});
}

static void on_answer(void *context, const struct message *answer)
{
    struct test *test = context;
    assert_int_equal(answer->id, ++test->answers);
    assert_int_equal(answer->number, answer->id);
    assert_int_equal(answer->length, size_of(answer->id));
    assert_int_equal(strspn(answer->bytes, "x"), answer->length);
}

static void on_died(void *context)
{
    struct test *test = context;
    test->died = true;
    helper_free(test->helper);
}

static void start(struct test *test)
{
    static const struct helper_role role = {NULL, echo, on_answer, on_died};
    struct error error;
    test->base = event_base_new();
    test->helper = helper_start(test->base, &role, test, &error);
    assert_non_null(test->helper);
    char *bytes = memset(xcalloc(LARGE, 1), 'x', LARGE);
    for (uint64_t id = 1; id <= ORDERS; id++)
        helper_order(test->helper, &(struct message){0, id, 0, bytes, size_of(id)},
                     eventfd((unsigned)id, 0));
    free(bytes);
}

TEST(a_backlog_keeps_each_descriptor_with_its_order_and_a_death_comes_last)
{
    struct test test = {0};
    start(&test);
    helper_order(test.helper, &(struct message){.type = QUIT}, -1);
    event_base_dispatch(test.base);
    assert_int_equal(test.answers, ORDERS);
    assert_true(test.died);
    event_base_free(test.base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_backlog_keeps_each_descriptor_with_its_order_and_a_death_comes_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
