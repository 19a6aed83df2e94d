/* Every model gives its original's numbers. */
#include "support/reference.h"

static void on_cpu(void **state) {
    check_reference_cases("--set device=cpu");
}

static void on_reference(void **state) {
    skip_if_sanitized();
    check_reference_cases("--set device=reference");
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(on_cpu), SCRATCH_TEST(on_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
