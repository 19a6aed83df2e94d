/* The plugins under examples/, which use nothing but the SDK. */
#include "support/runs.h"

#define EXAMPLES TEST_SOURCE_DIR "/examples"
#define GPT                                                                                        \
    "--config " EXAMPLES "/gpt/run.json --set dataset.path=song.txt --set dataset.length=16 "      \
    "--set model.width=24 --set model.depth=2 --set train.batch_size=4 "                           \
    "--set scheduler.warmup_steps=5 --set optimizer.lr=0.01 "
#define SNAKE "--config " EXAMPLES "/custom_op/run.json --set model.width=20 "
#define VERSE "row, row, row your boat, gently down the stream\n"

static void write_song(void) {
    const char *song = "";
    for (int i = 0; i < 41; i++)
        song = pool_format(scratch_pool(), "%s%.*s" VERSE, song, i % 3, "\n\n");
    write_text("song.txt", song);
}

static void the_gpt_is_short_and_passes_its_checks(void **state) {
    write_song();
    assert_true(line_count(read_text(EXAMPLES "/gpt/gpt.c")) +
                    line_count(read_text(EXAMPLES "/gpt/text.c")) <
                200);
    assert_contains(trainhost_ok("check-plugin gpt " GPT).out, "ok      gradients");
    assert_contains(trainhost_ok("check-plugin text " GPT).out, "ok      many threads");
    write_text("song.txt", "short");
    trainhost_refuses("too short for one window", GPT);
}

static void the_gpt_learns_a_song(void **state) {
    write_song();
    trainhost_ok(GPT "--output run --set train.steps=250");
    trainhost_ok("predict --config run/config.json --weights run --output out 'row, row, row y' "
                 "--set predict.length=48 --set predict.temperature=0.05");
    assert_string_equal(read_text("out/sample.txt"), VERSE);
}

static void the_gpt_resumes_exactly_in_shards_and_bf16(void **state) {
    write_song();
    const char *run = GPT "--ranks 2 --set parallel.strategy=zero3 --set train.precision=bf16 "
                          "--set train.steps=12 --set checkpoint.every=6";
    trainhost_ok("%s --output whole", run);
    trainhost_ok("%s --output resumed --resume whole/checkpoint-6", run);
    assert_true(files_equal("whole/model.safetensors", "resumed/model.safetensors"));
    assert_true(csv_value("whole/metrics.csv", "loss", 12) <
                csv_value("whole/metrics.csv", "loss", 1) - 1);
}

#define KERNEL_IS_RIGHT "1 kernels give their definitions' results, and 2 of 2 gradients"

static void the_custom_op_is_right_on_the_cpu(void **state) {
    assert_contains(trainhost_ok("check-plugin snake " SNAKE "--set device=cpu").out,
                    KERNEL_IS_RIGHT);
    trainhost_ok(SNAKE "--output run --set train.precision=bf16");
    assert_true(logged("loss", 300) < logged("loss", 1) / 2);
}

static void the_custom_op_is_right_on_emulated_cuda(void **state) {
    require_plugin(EMULATED_CUDA);
    const char *small = SNAKE ON_EMULATED_CUDA " --set train.batch_size=14";
    assert_contains(trainhost_ok("check-plugin " TEST_EMULATED_DIR "/snake.so %s", small).out,
                    KERNEL_IS_RIGHT);
    trainhost_ok("%s --plugin " TEST_EMULATED_DIR "/snake.so --output narrow --set train.steps=3 "
                 "--set train.precision=bf16",
                 small);
    trainhost_ok(SNAKE "--set train.batch_size=14 --output run --set train.steps=3");
    assert_near(csv_value("narrow/metrics.csv", "loss", 3), logged("loss", 3), 0.02);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_gpt_is_short_and_passes_its_checks),
        SCRATCH_TEST(the_gpt_learns_a_song),
        SCRATCH_TEST(the_gpt_resumes_exactly_in_shards_and_bf16),
        SCRATCH_TEST(the_custom_op_is_right_on_the_cpu),
        SCRATCH_TEST(the_custom_op_is_right_on_emulated_cuda),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
