/* The video and images datasets within the test's own process, for any request. */
#ifndef TESTS_CLI_TEST_DATASET_FIXTURE_H
#define TESTS_CLI_TEST_DATASET_FIXTURE_H

#include "plugins/instance.h"
#include "support/files.h"
#include "test_video_fixture.h"

static Host test_host;
static Instance test_dataset;
static ThError last_error;

static inline int dataset_enter(void **state) {
    return scratch_enter(state) || host_open(&test_host, NULL, &last_error);
}

static inline int dataset_leave(void **state) {
    instance_stop(&test_dataset);
    host_close(&test_host);
    return scratch_leave(state);
}

#define DATASET_TEST(test) cmocka_unit_test_setup_teardown(test, dataset_enter, dataset_leave)

/* With the facts of those before it, as validation has. Single quotes stand for double ones. */
static inline ThStatus try_next_dataset(const char *plugin, const char *options) {
    require_plugin(plugin);
    const char *json = with_double_quotes(pool_format(scratch_pool(), "{%s}", options));
    instance_stop(&test_dataset);
    return instance_start_named(&test_dataset, &test_host, TH_KIND_DATASET, plugin, json,
                                &last_error);
}

static inline void open_next_dataset(const char *plugin, const char *options) {
    if (try_next_dataset(plugin, options) != TH_OK)
        fail_because("%s", last_error.message);
}

static inline void open_dataset(const char *plugin, const char *options) {
    json_object_clear(test_host.facts);
    open_next_dataset(plugin, options);
}

static inline void dataset_refuses(const char *plugin, const char *options, const char *cause) {
    json_object_clear(test_host.facts);
    assert_int_equal(try_next_dataset(plugin, options), TH_BAD_INPUT);
    assert_contains(last_error.message, cause);
}

static inline int64_t sample_count(void) {
    return test_dataset.plugin->dataset.count(test_dataset.self);
}

static inline const char *fact(const char *name) {
    const char *text = test_host.services.fact(&test_host.services, name);
    return text ? text : "(none)";
}

/* Any thread. */
static inline ThStatus read_into(Batch *batch, int64_t index, uint64_t key, bool training,
                                 ThError *error) {
    ThSampleRequest request = {sizeof request, index, key, training};
    return test_dataset.plugin->dataset.read(test_dataset.self, &request, &batch->handle, error);
}

/* The frames of several views follow one another, and `views` counts them. */
static inline Sample read_views(int64_t index, uint64_t key, bool training, int64_t views) {
    Batch batch = batch_new();
    EXPECT_OK(read_into(&batch, index, key, training, &error));
    const ThArray *video = tensor_named(&batch, "video");
    assert_int_equal(video->shape.rank, views > 1 ? 5 : 4);
    const int64_t *dims = video->shape.dims + (views > 1);
    assert_true(views == 1 || dims[-1] == views);
    Sample sample = {
        views * dims[0],
        dims[1],
        dims[2],
        pool_copy(scratch_pool(), video->data, th_array_bytes(video), 1),
        pool_copy_text(scratch_pool(), tensor_named(&batch, "text")->data),
        th_batch_find(&batch.handle, "label") ? (int64_t)tensor_value(&batch, "label", 0) : -1};
    batch_clear(&batch);
    return sample;
}

static inline Sample training_sample(int64_t index, uint64_t key) {
    return read_views(index, key, true, 1);
}

static inline Sample test_sample(int64_t index) {
    return read_views(index, 0, false, 1);
}

static inline void sample_is_bad(int64_t index, const char *cause) {
    Batch batch = batch_new();
    ThStatus status = read_into(&batch, index, 0, true, &last_error);
    batch_clear(&batch);
    assert_int_equal(status, TH_BAD_INPUT);
    assert_contains(last_error.message, cause);
}

#endif
