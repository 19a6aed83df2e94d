/* The transducer, error rates and transcripts. tests/interop has the losses' numbers. */
#include <math.h>

#include "support/layouts.h"
#include "support/zipformer.h"

#define HEARD "--config run/config.json --weights run "

static void train_briefly(const char *arguments) {
    tiny_zipformer_transducer();
    write_tones("unheard", 9, 3, 3);
    trainhost_ok("--config zipformer.json " WITH_TRANSDUCER
                 " --set model.use_ctc=true --output run "
                 "--set train.steps=6 --set validation.dataset.path=unheard.jsonl %s",
                 arguments);
}

/* The first three of the recordings, which have one, two and three words, under other words. */
static void expect_known_errors(const char *transcripts) {
    char words[6][8];
    assert_int_equal(sscanf(transcripts, "%*[^\t] %7s %*[^\t] %7s %7s %*[^\t] %7s %7s %7s",
                            words[0], words[1], words[2], words[3], words[4], words[5]),
                     6);
    write_text(
        "wrong.jsonl",
        path_format("{\"id\": \"a\", \"audio\": \"unheard/0.wav\", \"text\": \"né %s\"}\n"
                    "{\"id\": \"b\", \"audio\": \"unheard/1.wav\", \"text\": \"%s tones\"}\n"
                    "{\"id\": \"c\", \"audio\": \"unheard/2.wav\", \"text\": \"%s %s %s\"}\n",
                    words[0], words[1], words[3], words[4], words[5])
            .text);
    Outcome outcome =
        trainhost_ok("eval " HEARD "--set validation.dataset.path=wrong.jsonl --output out");
    assert_near(printed_number(outcome, "wer"), 2.0 / 7, 1e-12);
    assert_near(printed_number(outcome, "cer"), 4.0 / (8 + 11 + 17), 1e-12);
    const char *errors = read_text("out/errors.tsv");
    assert_contains(errors, "name\twords\tsubstitutions\tdeletions\tinsertions\talignment\n");
    assert_contains(errors, path_format("a\t2\t0\t1\t0\t(né->*) %s\n", words[0]).text);
    assert_contains(errors,
                    path_format("b\t2\t1\t0\t0\t%s (tones->%s)\n", words[1], words[2]).text);
}

static void a_transducer_learns_to_tell_tones(void **state) {
    skip_if_sanitized();
    tiny_zipformer_transducer();
    write_tones("tones", 60, 3, 3);
    write_tones("unheard", 20, 3, 3);
    trainhost_ok("--config zipformer.json " WITH_TRANSDUCER " --output run --set train.steps=800 "
                 "--set train.batch_size=8 --set model.batch_count=20000 --set model.warm_step=50 "
                 "--set optimizer.plugin=scaled_adam --set optimizer.lr=0.04 "
                 "--set scheduler.plugin=cosine "
                 "--set dataset.pad_frames=100 --set dataset.pad_tokens=3 "
                 "--set model.decoder_dim=16 --set model.joiner_dim=32 --set model.prune_range=3 "
                 "--set dataset.spec_augment=none --set validation.every=800 "
                 "--set validation.dataset.path=unheard.jsonl");
    assert_near(logged("val_wer", 800), 0, 0.1);
    assert_near(printed_number(trainhost_ok("eval " HEARD "--set predict.search=beam"), "wer"), 0,
                0.1);
    trainhost_ok("predict " HEARD "--output out --set dataset.pad_frames=100 unheard/0.wav "
                 "unheard/1.wav unheard/2.wav");
    expect_known_errors(read_text("out/transcripts.tsv"));
}

static void validation_has_the_error_rates_of_eval(void **state) {
    train_briefly("--set optimizer.lr=0.1 --set predict.head=ctc --set validation.every=2 --set "
                  "checkpoint.best=val_cer " BOTH_AVERAGES);
    Outcome last = trainhost_ok("eval " HEARD), mean = trainhost_ok("eval " HEARD "--use ema");
    assert_near(printed_number(last, "wer"), logged("val_wer", 6), 1e-7);
    assert_near(printed_number(last, "cer"), logged("val_cer", 6), 1e-7);
    assert_near(printed_number(mean, "cer"), logged("val_ema_cer", 6), 1e-7);
    assert_true(logged("val_cer", 6) != logged("val_ema_cer", 6));
    int64_t best = 2;
    for (int64_t step = 4; step <= 6; step += 2)
        best = logged("val_cer", step) < logged("val_cer", best) ? step : best;
    assert_true(
        files_equal("run/best/manifest.json",
                    path_format("run/checkpoint-%lld/manifest.json", (long long)best).text));
}

/* Five batches leave one rank without any in the last round. */
static void expect_the_same_errors(const char *elsewhere) {
    train_briefly("");
    const char *searches[] = {"predict.search=beam", "predict.head=ctc"};
    for (int64_t i = 0; i < TH_COUNT(searches); i++) {
        Outcome here = trainhost_ok("eval " HEARD "--set %s --output here", searches[i]);
        Outcome there =
            trainhost_ok("eval " HEARD "--set %s --output there %s", searches[i], elsewhere);
        assert_int_equal(line_count(read_text("here/errors.tsv")), 1 + 9);
        assert_string_equal(read_text("there/errors.tsv"), read_text("here/errors.tsv"));
        assert_near(printed_number(there, "wer"), printed_number(here, "wer"), 0);
        assert_near(printed_number(there, "cer"), printed_number(here, "cer"), 0);
        assert_near(printed_number(there, "pruned_loss"), printed_number(here, "pruned_loss"),
                    1e-5);
    }
}

static void ranks_count_each_utterance_once(void **state) {
    expect_the_same_errors(on_ranks(2, "fsdp").text);
}

static void emulated_cuda_hears_the_same(void **state) {
    require_plugin(EMULATED_CUDA);
    expect_the_same_errors(ON_EMULATED_CUDA);
}

static void predict_takes_files_folders_and_lists(void **state) {
    train_briefly("");
    trainhost_ok("predict " HEARD "--output out --set predict.batch_size=4 unheard/3.wav unheard "
                 "tones.jsonl");
    assert_int_equal(line_count(read_text("out/transcripts.tsv")), 1 + 9 + 20);
    trainhost_refuses("give either recordings", "predict " HEARD "--output out");
    trainhost_refuses("missing.wav", "predict " HEARD "--output out unheard missing.wav");
}

static void bad_options_are_refused(void **state) {
    tiny_zipformer();
    const char *cases[][2] = {
        {"must be a multiple of 4", WITH_TRANSDUCER " --set model.decoder_dim=6"},
        {"add up to more than 1", WITH_TRANSDUCER " --set model.am_scale=0.8"},
        {"prune_range", WITH_TRANSDUCER " --set model.prune_range=1"},
        {"the model has no such head", "--set predict.head=transducer"},
        {"is for the transducer", "--set predict.blank_penalty=1"},
    };
    trainhost_ok("--config zipformer.json --output run --set train.steps=0");
    for (int64_t i = 0; i < TH_COUNT(cases); i++)
        trainhost_refuses(cases[i][0], "eval " HEARD "--set validation.dataset={} %s", cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_transducer_learns_to_tell_tones),
        SCRATCH_TEST(validation_has_the_error_rates_of_eval),
        SCRATCH_TEST(ranks_count_each_utterance_once),
        SCRATCH_TEST(emulated_cuda_hears_the_same),
        SCRATCH_TEST(predict_takes_files_folders_and_lists),
        SCRATCH_TEST(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
