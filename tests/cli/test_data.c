/* Batching, as `trainhost data` shows it. */
#include "support/runs.h"

static const Batch *batch_number(int64_t number) {
    return read_tensors(path_format("out/%03lld.safetensors", (long long)number).text);
}

static Outcome write_batches(const char *arguments) {
    write_text("run.json", LINE_CONFIG);
    return trainhost_ok("data --config run.json --output out --overwrite %s", arguments);
}

static void fields_are_padded_along_every_axis(void **state) {
    write_batches("--set train.batch_size=2");
    const int32_t expected[] = {0, -1, 1, -1, 0, 1, 2, 3};
    const ThArray *ragged = tensor_named(batch_number(0), "ragged");
    assert_true(th_shape_equal(&ragged->shape, &TH_SHAPE(2, 2, 2)));
    assert_memory_equal(ragged->data, expected, sizeof expected);
}

static void each_pass_has_every_sample_once_in_a_new_order(void **state) {
    write_batches(
        "--count 12 --set train.shuffle=true --set train.batch_size=2 --set train.last_batch=keep "
        "--set dataset.buckets=3 --set dataset.values=[0,0,0,0,0,0,0,0,0,0]");
    int64_t orders[2] = {0};
    for (int64_t pass = 0; pass < 2; pass++) {
        int seen = 0, count = 0;
        for (int64_t number = 6 * pass; number < 6 * pass + 6; number++) {
            const ThArray *indices = tensor_named(batch_number(number), "index");
            for (const int64_t *index = indices->data;
                 index < (int64_t *)indices->data + indices->shape.dims[0]; index++) {
                assert_int_equal(*index % 3, *(int64_t *)indices->data % 3);
                seen |= 1 << *index;
                count++;
                orders[pass] = 10 * orders[pass] + *index;
            }
        }
        assert_int_equal(seen, 1023);
        assert_int_equal(count, 10);
    }
    assert_int_not_equal(orders[0], orders[1]);
}

static void a_short_last_batch_is_filled_or_dropped(void **state) {
    write_batches("--count 2 --set train.batch_size=3");
    assert_memory_equal(tensor_named(batch_number(1), "index")->data, ((int64_t[]){3, 0, 1}), 24);
    write_batches("--count 2 --set train.batch_size=3 --set train.last_batch=drop");
    assert_memory_equal(tensor_named(batch_number(1), "index")->data, ((int64_t[]){0, 1, 2}), 24);
    trainhost_refuses("4 samples fill no batch of 5",
                      "--config run.json --set train.batch_size=5 --set train.last_batch=drop");
}

static void a_bad_sample_is_reported_once_and_replaced(void **state) {
    Outcome outcome = write_batches("--count 3 --set train.batch_size=4 --set dataset.bad=2");
    assert_int_equal(line_count(outcome.err), 1);
    assert_contains(outcome.err, "sample 2 is unreadable");
    for (int64_t number = 0; number < 3; number++)
        assert_true(tensor_value(batch_number(number), "index", 2) != 2);
    outcome = trainhost("--config run.json --set dataset.bad=[1,2,3]");
    assert_int_equal(outcome.status, 2);
    assert_contains(outcome.err, "3 of 4 samples are bad");
}

static void replayed_batches_train_as_their_source_did(void **state) {
    trainhost_ok("data " MLP " --count 5 --output out");
    trainhost_ok(MLP " --set train.steps=5 --set model.dropout=0.5 --output direct");
    trainhost_ok(
        MLP " --set train.steps=5 --set model.dropout=0.5 --output replayed --set model.classes=6 "
            "--set 'dataset={\"plugin\": \"replay\", \"path\": \"out\"}'");
    assert_near(csv_value("replayed/metrics.csv", "loss", 5),
                csv_value("direct/metrics.csv", "loss", 5), 0);
    trainhost_refuses("--overwrite", "data " MLP " --output out");
}

static void captions_and_pictures_come_along(void **state) {
    require_plugin("ffmpeg");
    trainhost_ok("data " TINY_DIT " --output out");
    assert_int_equal(line_count(read_text("out/000-text.txt")), 4);
    assert_contains(read_text("out/000-text.txt"), " moving ");
    assert_memory_equal(read_text("out/000-video.png"), "\x89PNG", 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(fields_are_padded_along_every_axis),
        SCRATCH_TEST(each_pass_has_every_sample_once_in_a_new_order),
        SCRATCH_TEST(a_short_last_batch_is_filled_or_dropped),
        SCRATCH_TEST(a_bad_sample_is_reported_once_and_replaced),
        SCRATCH_TEST(replayed_batches_train_as_their_source_did),
        SCRATCH_TEST(captions_and_pictures_come_along),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
