#include "tests/unit/unit.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "listener/root/system/process.h"

TEST(a_process_is_known_by_its_pid_and_a_time_when_it_lived)
{
    int64_t before = process_clock();
    while (process_clock() == before)
        poll(NULL, 0, 1);
    pid_t pid = fork();
    if (pid == 0)
        _exit(0);
    int64_t after = process_clock();
    struct process child;
    assert_true(process_read(pid, &child));
    assert_true(process_is(&child, pid, after));
    assert_false(process_is(&child, pid, before)); /* that was an earlier owner of the pid */
    assert_false(process_is(&child, getpid(), after));
    assert_int_equal(waitpid(pid, NULL, 0), pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_is_known_by_its_pid_and_a_time_when_it_lived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
