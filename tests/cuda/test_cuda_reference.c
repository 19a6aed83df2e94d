/* Every model gives its original's numbers on the emulated GPU. */
#include "support/reference.h"

static void on_emulated_cuda(void **state) {
    check_reference_cases(ON_EMULATED_CUDA);
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(on_emulated_cuda)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
