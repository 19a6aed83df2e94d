/* Every model gives its original's numbers on the emulated GPU. */
#include "support/reference.h"

static void in_float32(void **state) {
    skip_if_sanitized(); /* test_ops and test_cuda_training take the same code through them */
    check_reference_cases(ON_EMULATED_CUDA);
}

static void in_16_bits(void **state) {
    skip_if_sanitized();
    visit_reference_cases(check_narrow_reference_case, ON_EMULATED_CUDA);
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(in_float32), SCRATCH_TEST(in_16_bits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
