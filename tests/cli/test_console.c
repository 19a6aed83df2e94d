/* What the console logger shows, on a terminal and off it. */
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/runs.h"

#define ERASE_LINE "\r\033[K"

/* All that a short run writes to a terminal of this width. */
static char *screen_output(unsigned short columns) {
    enum { MOST_BYTES = 65536 };
    int terminal, status;
    pid_t child = forkpty(&terminal, NULL, NULL, &(struct winsize){24, columns});
    if (child < 0)
        skip();
    if (child == 0) {
        execl(TEST_HOST, TEST_HOST, "--config", TEST_SOURCE_DIR "/examples/mlp.json", "--overwrite",
              "--set", "train.steps=20", "--set", "loggers.0.every=10", NULL);
        _exit(127);
    }
    char *text = POOL_NEW(scratch_pool(), char, MOST_BYTES + 1);
    for (ssize_t used = 0, got;
         (got = read(terminal, text + used, (size_t)(MOST_BYTES - used))) > 0;)
        used += got;
    close(terminal);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    return text;
}

static const char *last_bar(unsigned short columns) {
    char *bar = strstr(screen_output(columns), ERASE_LINE "[#####");
    for (char *later; bar && (later = strstr(bar + 1, ERASE_LINE "[#"));)
        bar = later;
    if (!bar)
        fail_because("no bar replaced another");
    bar += strlen(ERASE_LINE);
    bar[strcspn(bar, "\r")] = '\0';
    assert_true(strlen(bar) < columns);
    return bar;
}

static void a_wide_terminal_has_every_label(void **state) {
    const char *bar = last_bar(160);
    const char *parts[] = {"#] 20/20  0:00 left  loss ",
                           "(avg ",
                           "lr 0.003",
                           "norm ",
                           " samples/s",
                           "data ",
                           "accuracy "};
    for (int64_t i = 0; i < TH_COUNT(parts); i++)
        assert_contains(bar, parts[i]);
}

static void eighty_columns_hold_every_figure(void **state) {
    const char *bar = last_bar(80);
    assert_contains(bar, "[#####] 20/20 0:00 loss ");
    assert_contains(bar, "/s data ");
    assert_int_equal(bar[strlen(bar) - 1], '%');
}

static void a_narrow_terminal_cuts_no_number(void **state) {
    assert_string_equal(last_bar(27), "[#####] 20/20 0:00 loss");
}

static void a_file_gets_plain_lines(void **state) {
    const char *text = trainhost_ok(MLP " --set train.steps=20 --set loggers.0.every=10").err;
    assert_contains(text, "\nstep 10/20  ");
    assert_null(strpbrk(text, "\r\033"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_wide_terminal_has_every_label),
        SCRATCH_TEST(eighty_columns_hold_every_figure),
        SCRATCH_TEST(a_narrow_terminal_cuts_no_number),
        SCRATCH_TEST(a_file_gets_plain_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
