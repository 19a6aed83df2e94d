/* Micro-batches by total duration, and the memory that is planned for them. */
#include "data/source.h"
#include "test_speech_fixture.h"

static Source source;

/* Stretches of one recording, of 0.3 to 6 s, with a transcript whose length is unrelated. */
static void write_utterances(uint64_t key, int64_t count) {
    write_tone("a.wav", 6);
    const char *lines = "";
    for (uint64_t i = 0; i < (uint64_t)count; i++)
        lines = pool_format(scratch_pool(),
                            "%s{'audio': 'a.wav', 'offset': 0, 'duration': %.4f, 'text': '%.*s'}\n",
                            lines, 0.3 + 5.7 * pow(th_random_uniform(key, i), 3),
                            (int)th_random_below(key + 1, i, 6), "abcde");
    write_json("m.jsonl", lines);
}

static void open_source(OrderSettings order) {
    require_plugin("speech");
    json_t *options = json_pack("{s:s, s:s, s:i, s:i, s:i}", "plugin", "speech", "path", "m.jsonl",
                                "sample_rate", RATE, "num_mel_bins", BINS, "pad_frames", 8);
    order.shuffle = true;
    order.duration_buckets = 30;
    EXPECT_OK(source_open(&source, &test_host, (Section){&test_host.config, options, "dataset"},
                          (SourceSettings){order, .training = true}, &error));
    json_decref(options);
}

/* Gives the share of the limit that the samples fill. */
static double check_pass(int64_t pass) {
    const Order *order = &source.order;
    int *times_seen = POOL_NEW(scratch_pool(), int, order->sample_count);
    double total = 0;
    for (int64_t batch = 0; batch < order->pass_length; batch++) {
        Selection selection = order_select(order, pass * order->pass_length + batch);
        double longest = 0;
        assert_true(selection.size > 0);
        for (int64_t place = 0; place < selection.size; place++) {
            int64_t sample = order_sample(order, selection, place);
            times_seen[sample]++;
            total += order_describe(&source.dataset, sample).seconds;
            longest = fmax(longest, order_describe(&source.dataset, sample).seconds);
        }
        assert_true(longest * (double)selection.size <= order->settings.max_duration + 1e-9);
    }
    for (int64_t i = 0; i < order->sample_count; i++)
        assert_int_equal(times_seen[i], 1);
    return total / (double)order->pass_length / order->settings.max_duration;
}

static void no_batch_exceeds_the_limit_and_no_sample_is_lost(void **state) {
    const int64_t counts[] = {1, 2, 7, 40, 300};
    for (uint64_t key = 0; key < 40; key++) {
        write_utterances(key, counts[key % TH_COUNT(counts)]);
        open_source((OrderSettings){key, .group = 1 + th_random_below(key, 1000, 4),
                                    .max_duration = 6.1 * pow(30, th_random_uniform(key, 1001))});
        check_pass(0);
        check_pass(5);
        if (source.order.sample_count >= 40)
            assert_int_equal(source.order.pass_length % source.settings.order.group, 0);
        source_close(&source);
    }
}

static void batches_are_nearly_full_and_change_with_each_pass(void **state) {
    write_utterances(1, 1000);
    open_source((OrderSettings){.group = 1, .max_duration = 30});
    assert_string_equal(fact("max_duration"), "30");
    assert_true(check_pass(0) > 0.85);
    int64_t same = 0, length = source.order.pass_length;
    for (int64_t batch = 0; batch < length; batch++)
        same += order_sample(&source.order, order_select(&source.order, batch), 0) ==
                order_sample(&source.order, order_select(&source.order, length + batch), 0);
    assert_true(same <= 2);
    source_close(&source);
}

static void assert_within(const Batch *batch, const Batch *largest, const char *field) {
    const ThShape *shape = &tensor_named(batch, field)->shape;
    for (int64_t axis = 0; axis < shape->rank; axis++)
        assert_true(shape->dims[axis] <= tensor_named(largest, field)->shape.dims[axis]);
}

static void the_largest_batch_of_a_bucket_bounds_all_others(void **state) {
    write_utterances(2, 60);
    for (int limit = 0; limit <= 10; limit += 10) {
        open_source((OrderSettings){.batch_size = 3, .group = 1, .max_duration = limit});
        assert_true(source_has_many_sizes(&source));
        for (int64_t number = 0; number < 2 * source.order.pass_length; number++) {
            Batch batch = batch_new(), largest = batch_new();
            int64_t bucket =
                order_select(&source.order, number).bucket - source.order.buckets.items;
            EXPECT_OK(source_read(&source, number, &batch, &error));
            EXPECT_OK(source_read_largest(&source, bucket, &largest, &error));
            assert_within(&batch, &largest, "features");
            assert_within(&batch, &largest, "tokens");
            const int64_t *dims = tensor_named(&largest, "features")->shape.dims;
            assert_true(dims[1] % 8 == 0 && (!limit || dims[0] * dims[1] <= 100 * (int64_t)limit));
            batch_clear(&batch);
            batch_clear(&largest);
        }
        source_close(&source);
    }
}

static void write_run(void) {
    require_plugin("speech");
    write_json("run.json",
               "{'model': {'plugin': 'zipformer', 'layer1_channels': 2, 'layer2_channels': 2, "
               "'layer3_channels': 2, 'num_encoder_layers': 1, 'downsampling_factor': 1, "
               "'encoder_dim': 16, 'encoder_unmasked_dim': 16, 'feedforward_dim': 16, "
               "'num_heads': 2, 'cnn_module_kernel': 3, 'use_ctc': true, 'use_transducer': false},"
               "'dataset': {'plugin': 'speech', 'path': 'm.jsonl', 'sample_rate': 8000, "
               "'num_mel_bins': 20}, 'train': {'shuffle': false}}");
}

static double planned_activations(const char *arguments) {
    return printed_number(trainhost_ok("plan --config run.json --json %s", arguments),
                          "bytes.activations");
}

static void memory_is_planned_for_a_long_sample_that_comes_late(void **state) {
    write_run();
    write_tone("short.wav", 0.5);
    write_tone("long.wav", 10);
    write_json("long.jsonl", "{'audio': 'long.wav', 'text': 'a'}");
    write_json("short.jsonl", "{'audio': 'short.wav', 'text': 'a'}");
    write_json("m.jsonl",
               "{'audio': 'short.wav', 'text': 'a'}\n{'audio': 'short.wav', 'text': 'a'}\n"
               "{'audio': 'long.wav', 'text': 'a'}");
    double needed = planned_activations("--set train.batch_size=1 --set dataset.path=long.jsonl");
    assert_near(planned_activations("--set train.batch_size=1"), needed, 0);
    assert_near(planned_activations("--set train.max_duration=10"), needed, 0);
    const char *alone = "--set train.batch_size=1 --set dataset.path=short.jsonl";
    assert_true(
        planned_activations(path_format("%s --set validation.dataset.path=m.jsonl", alone).text) >
        2 * planned_activations(alone));
    trainhost_refuses("a sample lasts 10 s, more than a train.max_duration of 9",
                      "plan --config run.json --set train.max_duration=9");
}

static void without_data_the_longest_sample_is_planned_for(void **state) {
    write_run();
    Outcome outcome = trainhost_ok("plan --config run.json --set model.vocab_size=9 "
                                   "--set dataset.max_seconds=4 --set train.max_duration=30");
    assert_contains(outcome.out, "features float32 [7,400,20]");
}

static void a_held_out_fraction_needs_the_same_files_on_both_sides(void **state) {
    write_run();
    for (int i = 1; i <= 4; i++) {
        write_tone(path_format("d/%d.wav", i).text, i);
        write_text(path_format("d/%d.txt", i).text, "a");
    }
    const char *plan = "plan --config run.json --set dataset.path=d --set train.batch_size=1 "
                       "--set dataset.speeds=[0.9,1.1] --set validation.fraction=0.25";
    assert_contains(trainhost_ok("%s", plan).out, "of 6 samples");
    Outcome outcome = trainhost("%s --set validation.dataset.max_seconds=3", plan);
    assert_contains(outcome.err, "must not change which files are taken");
    assert_int_equal(outcome.status, 2);
}

static void a_dataset_without_durations_is_refused(void **state) {
    write_json("run.json", "{'dataset': {'plugin': 'shapes'}, 'train': {'max_duration': 10}}");
    trainhost_refuses("does not say how long its samples last",
                      "data --config run.json --output out");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DATASET_TEST(no_batch_exceeds_the_limit_and_no_sample_is_lost),
        DATASET_TEST(batches_are_nearly_full_and_change_with_each_pass),
        DATASET_TEST(the_largest_batch_of_a_bucket_bounds_all_others),
        DATASET_TEST(memory_is_planned_for_a_long_sample_that_comes_late),
        DATASET_TEST(without_data_the_longest_sample_is_planned_for),
        DATASET_TEST(a_held_out_fraction_needs_the_same_files_on_both_sides),
        DATASET_TEST(a_dataset_without_durations_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
