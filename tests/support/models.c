#include "support/models.h"

#include <stdlib.h>

#include "support/eeg_mae.h"
#include "support/latents.h"
#include "support/zipformer.h"

/* A list of the real clips, with a label or a caption each. */
static const char *augmented_video(bool labelled) {
    require_plugin("video");
    Path clips = shared_path("data/video/clips"), list = {""};
    for (int i = 1; i <= 12; i++)
        list = path_format(labelled ? "%s%s/room_%02d.mp4 %d\n" : "%s%s/room_%02d.mp4\tscene %d\n",
                           list.text, clips.text, i, i % 3);
    write_text("clips.txt", list.text);
    return "--set 'dataset={\"plugin\": \"video\", \"path\": \"clips.txt\", \"frames\": 3, "
           "\"height\": 16, \"width\": 16, "
           "\"crop\": \"random\", \"flip\": true, \"clips_per_video\": 2}'";
}

static Path dit_on_video(void) {
    return path_format(TINY_DIT " --set model.cfg_rate=0.3 %s", augmented_video(false));
}

static Path dit_on_generated_clips(void) {
    return path_format(TINY_DIT " --set dataset.count=50");
}

static Path mlp_on_video(void) {
    return path_format(MLP " --set model.dropout=0.3 --set train.batch_size=4 %s",
                       augmented_video(true));
}

static Path videomae_on_video(void) {
    return path_format(TINY_VIDEOMAE " --set model.tubelet_size=1 %s", augmented_video(true));
}

static Path videomae_classifier_with_every_draw(void) {
    return path_format(TINY_VIDEOMAE
                       " --set model.num_classes=6 --set model.drop_path_rate=0.3 "
                       "--set model.fc_drop_rate=0.2 --set model.mixup=0.8 --set model.cutmix=1 "
                       "--set model.reprob=0.5 --set optimizer.layer_decay=0.75");
}

static Path line_with_buffers_and_branches(void) {
    write_text("run.json", LINE_CONFIG);
    return path_format("--config run.json --set model.buffers=1 --set model.side=1 "
                       "--set train.shuffle=1 --set optimizer.plugin=adamw "
                       "--set dataset.values=[1,-2,3,-4,-5,6,-7,-8,9,-1,2] "
                       "--set train.skip_loss_above=12 --set device=reference");
}

static Path adapters_on_a_frozen_base(void) {
    write_loom();
    return path_format("--config run.json --set lora.dropout=0.2");
}

typedef struct ModelRun {
    const char *name;
    Path (*prepare)(void); /* writes what the run needs, and returns its arguments */
    /* The others take the same paths through the host, and their models have tests of their own. */
    bool also_sanitized;
} ModelRun;

#define RUN(function) .name = #function, .prepare = function

static ModelRun runs[] = {
    {RUN(dit_on_video), .also_sanitized = true},
    {RUN(dit_on_generated_clips)},
    {RUN(tiny_mmdit)},
    {RUN(mlp_on_video)},
    {RUN(videomae_on_video)},
    {RUN(videomae_classifier_with_every_draw)},
    {RUN(tiny_eeg_mae)},
    {RUN(tiny_zipformer)},
    {RUN(tiny_zipformer_transducer), .also_sanitized = true},
    {RUN(line_with_buffers_and_branches), .also_sanitized = true},
    {RUN(adapters_on_a_frozen_base)},
};

const char *model_run_name(int64_t index) {
    return index < TH_COUNT(runs) ? runs[index].name : NULL;
}

static ModelCheck *current_check;

static void check_run(void **state) {
    const ModelRun *run = *state;
    if (!run->also_sanitized && !getenv("MODELS"))
        skip_if_sanitized();
    Path arguments = run->prepare();
    current_check(arguments.text);
}

int test_every_model(const char *group_name, ModelCheck *check) {
    struct CMUnitTest tests[TH_COUNT(runs)];
    for (int64_t i = 0; i < TH_COUNT(runs); i++)
        tests[i] =
            (struct CMUnitTest){runs[i].name, check_run, scratch_enter, scratch_leave, &runs[i]};
    current_check = check;
    cmocka_set_test_filter(getenv("MODELS"));
    return cmocka_run_group_tests_name(group_name, tests, NULL, NULL);
}
