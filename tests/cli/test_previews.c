/* Pictures and histograms during training: their values, and that they change nothing. */
#include "history/records.h"
#include "support/eeg_mae.h"
#include "support/runs.h"
#include "support/zipformer.h"

#define LOOKING                                                                                    \
    " --set log.samples_every=2 --set log.samples=2 --set log.watch=all --set log.watch_every=2 "
#define QUICK_DIT                                                                                  \
    TINY_DIT " --set predict.num_inference_steps=[2,1,1] --set "                                   \
             "predict.video_num_inference_steps=[1,1,1]"

typedef struct Logged {
    History history;
    RecordReader reader;
    const ThRecord *record;
} Logged;

static void read_step(Logged *logged, const char *folder, int64_t step) {
    logged->reader = (RecordReader){{&logged->history}};
    EXPECT_OK(history_open(&logged->history, folder, &error));
    EXPECT_OK(records_next(&logged->reader, step - 1, &logged->record, &error));
    assert_non_null(logged->record);
    records_load_pictures(&logged->reader);
}

static void logged_free(Logged *logged) {
    records_free(&logged->reader);
    history_close(&logged->history);
}

static const ThAttachment *attached(const Logged *logged, const char *name) {
    for (int64_t i = 0; i < logged->record->attachment_count; i++)
        if (!strcmp(logged->record->attachments[i]->name, name))
            return logged->record->attachments[i];
    fail_because("nothing called %s is attached", name);
}

/* ---- Histograms ---- */

static void histograms_hold_the_values_that_the_step_saw(void **state) {
    const char *const precisions[] = {"fp32", "fp16 --set train.loss_scale=64"};
    for (int64_t i = 0; i < TH_COUNT(precisions); i++) {
        train_line(
            path_format("--set log.watch=true --set log.watch_every=1 --set train.clip_grad=0.1 "
                        "--set train.precision=%s",
                        precisions[i])
                .text);
        Logged logged;
        read_step(&logged, "run", 1);
        const ThHistogram *weight = attached(&logged, "parameters/layer.weight")->histogram;
        assert_true(weight->min == 1 && weight->max == 1 && weight->bin_count == 1);
        assert_near(weight->bins[0], 2, 0);
        const ThHistogram *gradient = attached(&logged, "gradients/layer.weight")->histogram;
        assert_true(gradient->min == 1 && gradient->max == 2 && gradient->bin_count == 64);
        assert_true(gradient->bins[0] == 1 && gradient->bins[63] == 1 && gradient->count == 2);
        assert_true(gradient->sum == 3 && gradient->sum_of_squares == 5);
        logged_free(&logged);
    }
}

static void assert_like_histogram(const ThHistogram *ours, const ThHistogram *expected) {
    double scale = fmax(fabs(expected->min), fabs(expected->max)), count = 0;
    for (int64_t i = 0; i < ours->bin_count; i++)
        count += ours->bins[i];
    assert_true(ours->count == expected->count && count == expected->count);
    assert_near(ours->min, expected->min, 1e-4 * scale);
    assert_near(ours->max, expected->max, 1e-4 * scale);
    assert_near(ours->sum_of_squares, expected->sum_of_squares, 1e-4 * expected->sum_of_squares);
}

static void shards_add_up_to_the_whole_histograms(void **state) {
    const char *run =
        MLP " --overwrite --threads 1 --set train.steps=2 --set parallel.bucket_mb=0" LOOKING;
    const char *const layouts[] = {"ddp", "zero2", "zero3", "hybrid --set parallel.group_size=1"};
    Logged whole, split;
    trainhost_ok("%s --output whole --set train.accumulate=2", run);
    read_step(&whole, "whole", 2);
    assert_true(whole.record->attachment_count >= 8);
    for (int64_t i = 0; i < TH_COUNT(layouts); i++) {
        trainhost_ok("%s --output split --ranks 2 --set parallel.strategy=%s", run, layouts[i]);
        read_step(&split, "split", 2);
        assert_int_equal(split.record->attachment_count, whole.record->attachment_count);
        for (int64_t j = 0; j < whole.record->attachment_count; j++) {
            const ThAttachment *expected = whole.record->attachments[j];
            assert_like_histogram(attached(&split, expected->name)->histogram, expected->histogram);
        }
        logged_free(&split);
    }
    logged_free(&whole);
}

/* ---- Pictures ---- */

/* With no learning the weights are the same in every layout, and so must the picture be. */
static void check_model(const char *model, const char *name, ThAttachmentKind kind) {
    require_plugin("ffmpeg");
    Path run = path_format("%s --threads 1 --set train.steps=3 " BOTH_AVERAGES, model);
    trainhost_ok("%s --output plain", run.text);
    trainhost_ok("%s --output looked" LOOKING, run.text);
    assert_same_run("plain", "looked");
    assert_contains(read_text("looked/report.html"), name);
    run = path_format("%s --set optimizer.lr=0" LOOKING, run.text);
    trainhost_ok("%s --output whole", run.text);
    trainhost_ok("%s --output split --ranks 2 --set parallel.strategy=zero3", run.text);
    Logged whole, split;
    read_step(&whole, "whole", 2);
    read_step(&split, "split", 3); /* the last step has them too */
    const ThAttachment *expected = attached(&whole, name), *ours = attached(&split, name);
    assert_int_equal(ours->kind, kind);
    assert_string_equal(ours->text, expected->text);
    assert_int_equal(ours->bytes, expected->bytes);
    if (ours->bytes)
        assert_memory_equal(ours->data, expected->data, (size_t)ours->bytes);
    logged_free(&whole);
    logged_free(&split);
}

static void the_dit_logs_samples(void **state) {
    check_model(QUICK_DIT, "samples/1", TH_CLIP);
}

static void videomae_logs_reconstructions(void **state) {
    check_model(TINY_VIDEOMAE, "reconstructions/1", TH_CLIP);
}

static void eeg_mae_logs_a_plot(void **state) {
    check_model(tiny_eeg_mae().text, "reconstruction", TH_IMAGE);
}

static void zipformer_logs_transcripts(void **state) {
    check_model(tiny_zipformer().text, "transcripts", TH_TEXT);
    assert_contains(read_text("split/report.html"), "\\u000aheard: ");
}

static void pictures_change_no_bit_of_sharded_training(void **state) {
    require_plugin("ffmpeg");
    const char *run =
        QUICK_DIT " --threads 1 --ranks 2 --set parallel.strategy=zero3 --set train.steps=3";
    trainhost_ok("%s --output plain", run);
    trainhost_ok("%s --output looked" LOOKING, run);
    assert_true(path_exists("looked/media/step-0000002/samples-0.gif"));
    assert_same_run("plain", "looked");
}

static void a_preview_that_fails_is_named_once(void **state) {
    const char *said =
        train_line("--set model.plugin=hostile --set model.fails=1 --set log.samples_every=1").err;
    const char *first = strstr(said, "training goes on without samples");
    assert_non_null(first);
    assert_null(strstr(first + 1, "training goes on without samples"));
}

int main(void) {
    setenv("TRAINHOST_COMMUNICATOR", "tcp", 1); /* it starts sooner */
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(histograms_hold_the_values_that_the_step_saw),
        SCRATCH_TEST(shards_add_up_to_the_whole_histograms),
        SCRATCH_TEST(the_dit_logs_samples),
        SCRATCH_TEST(videomae_logs_reconstructions),
        SCRATCH_TEST(eeg_mae_logs_a_plot),
        SCRATCH_TEST(zipformer_logs_transcripts),
        SCRATCH_TEST(pictures_change_no_bit_of_sharded_training),
        SCRATCH_TEST(a_preview_that_fails_is_named_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
