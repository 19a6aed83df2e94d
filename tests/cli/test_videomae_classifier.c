/* VideoMAE's classifier: its regularisers, views and metrics. */
#include "cli/test_videomae_fixture.h"

/* ---- Stochastic depth and dropout ---- */

/* Which branches of a block one clip took, as two bits; each that it took is scaled up. */
static int branches_taken(const Batch *result, int block, int64_t clip, double rate) {
    const float *before = floats(result, path_format("out.blocks.%d", block - 1).text);
    const float *after = floats(result, path_format("out.blocks.%d", block).text);
    const float *attention = floats(result, path_format("out.blocks.%d.attn", block).text);
    const float *mlp = floats(result, path_format("out.blocks.%d.mlp", block).text);
    for (int taken = 0; taken < 4; taken++) {
        double gap = 0;
        for (int64_t i = clip * TOKENS * WIDTH; i < (clip + 1) * TOKENS * WIDTH; i++) {
            double added = (taken & 1 ? attention[i] : 0) + (taken & 2 ? mlp[i] : 0);
            gap = fmax(gap, fabs(before[i] + added / (1 - rate) - after[i]));
        }
        if (gap < 2e-6)
            return taken;
    }
    fail_because("clip %lld took no whole branches in block %d", (long long)clip, block);
}

static void stochastic_depth_rises_and_drops_whole_branches(void **state) {
    enum { CLIPS = 400 };
    save_batch(noise_clips(0, CLIPS));
    const Batch *result = grad(CLASSIFIER, "--set model.depth=3 --set model.drop_path_rate=0.6");
    for (int block = 1; block < 3; block++) {
        double rate = 0.3 * block, shares[4] = {0};
        for (int64_t clip = 0; clip < CLIPS; clip++)
            shares[branches_taken(result, block, clip, rate)] += 1.0 / CLIPS;
        assert_near(shares[0], rate * rate, 0.08);
        assert_near(shares[1], rate * (1 - rate), 0.08);
        assert_near(shares[3], (1 - rate) * (1 - rate), 0.08);
    }
    const Batch *plain = grad(CLASSIFIER, "--set model.depth=3");
    assert_memory_equal(floats(result, "out.blocks.0"), floats(plain, "out.blocks.0"),
                        sizeof(float) * CLIPS * TOKENS * WIDTH);
}

static void dropout_acts_just_before_the_head(void **state) {
    save_batch(noise_clips(0, 1));
    const Batch *result =
        grad(CLASSIFIER, "--set model.embed_dim=200 --set model.fc_drop_rate=0.25");
    int64_t dropped = 0;
    for (int64_t i = 0; i < 200; i++) {
        double input =
            tensor_value(result, "grad.head.weight", i) / tensor_value(result, "grad.head.bias", 0);
        dropped += input == 0;
        if (input != 0)
            assert_near(input, tensor_value(result, "out.fc_norm", i) / 0.75, 1e-5);
    }
    assert_in_range(dropped, 30, 70);
}

/* ---- Erasing, mixup and cutmix ---- */

/* Where a pixel's value lies in a clip of cubes. */
static int64_t cube_index(int64_t frame, int64_t y, int64_t x, int64_t channel) {
    int64_t token = frame / 2 * PLACES + y / PATCH * (SIDE / PATCH) + x / PATCH;
    return token * CUBE + ((channel * 2 + frame % 2) * PATCH + y % PATCH) * PATCH + x % PATCH;
}

/* Clip number n has the value and the label n. */
static void save_flat_clips(int64_t count) {
    Batch batch = batch_new();
    float *video = add_field(&batch, "video", TH_F32, TH_SHAPE(count, 3, FRAMES, SIDE, SIDE));
    int64_t *labels = add_field(&batch, "label", TH_I64, TH_SHAPE(count));
    for (int64_t clip = 0; clip < count; clip++) {
        labels[clip] = clip % CLASSES;
        for (int64_t i = 0; i < CLIP_VALUES; i++)
            video[clip * CLIP_VALUES + i] = (float)labels[clip];
    }
    save_batch(batch);
}

/* The share of a clip that is not `value`: it must be one box through all frames and channels. */
static double box_share(const float *cubes, float value) {
    int64_t top = SIDE, bottom = 0, left = SIDE, right = 0, changed = 0;
    for (int64_t i = 0; i < CLIP_VALUES; i++) {
        int64_t x = i / 3 % SIDE, y = i / 3 / SIDE % SIDE;
        if (cubes[cube_index(i / 3 / SIDE / SIDE, y, x, i % 3)] == value)
            continue;
        changed++;
        top = th_min_int(top, y);
        bottom = th_max_int(bottom, y + 1);
        left = th_min_int(left, x);
        right = th_max_int(right, x + 1);
    }
    if (changed)
        assert_int_equal(changed, (bottom - top) * (right - left) * FRAMES * 3);
    return (double)changed / CLIP_VALUES;
}

static void erasing_fills_one_box_with_noise(void **state) {
    enum { CLIPS = 200 };
    save_flat_clips(CLIPS);
    const float *cubes = floats(grad(CLASSIFIER, "--set model.reprob=0.25"), "out.erase");
    double erased = 0, area = 0, squares = 0;
    for (int64_t clip = 0; clip < CLIPS; clip++, cubes += CLIP_VALUES) {
        float value = (float)(clip % CLASSES);
        double share = box_share(cubes, value);
        assert_true(share < 0.4);
        erased += share > 0;
        area += share;
        for (int64_t i = 0; i < CLIP_VALUES; i++)
            squares += cubes[i] == value ? 0 : cubes[i] * cubes[i];
    }
    assert_near(erased / CLIPS, 0.25, 0.09);
    assert_near(area / erased, (0.02 + 1 / 3.0) / 2, 0.04);
    assert_near(squares / (area * CLIP_VALUES), 1, 0.05);
}

enum { MIXES = 48 };

typedef struct Mixes {
    float shares[MIXES]; /* of the other clip */
    int64_t cut, blended;
} Mixes;

/* Whatever is drawn, pixels and labels must be mixed in the same shares. */
static Mixes draw_mixes(const char *arguments) {
    Mixes mixes = {0};
    save_flat_clips(2);
    for (int seed = 0; seed < MIXES; seed++) {
        const Batch *result = grad(CLASSIFIER " --set model.smoothing=0.2 --set model.depth=1",
                                   path_format("--set seed=%d %s", seed, arguments).text);
        const float *cubes = floats(result, "out.mix"),
                    *targets = floats(result, "out.mix.targets");
        Moments first = moments(cubes, CLIP_VALUES);
        assert_near(moments(cubes + CLIP_VALUES, CLIP_VALUES).mean, 1 - first.mean, 1e-6);
        assert_near(targets[0], 0.025 + 0.8 * (1 - first.mean), 1e-6);
        assert_near(targets[1], 0.025 + 0.8 * first.mean, 1e-6);
        assert_near(targets[2], 0.025, 1e-6);
        assert_near(targets[CLASSES], targets[1], 1e-6);
        bool is_cut = first.variance > 1e-9;
        if (is_cut)
            assert_near(box_share(cubes, 0), first.mean, 1e-9);
        mixes.shares[seed] = (float)first.mean;
        mixes.cut += is_cut;
        mixes.blended += !is_cut && first.mean > 0;
    }
    return mixes;
}

static void mixup_draws_its_weight_from_a_beta(void **state) {
    const double alphas[] = {0.2, 5};
    for (int64_t i = 0; i < TH_COUNT(alphas); i++) {
        Mixes mixes = draw_mixes(path_format("--set model.mixup=%g", alphas[i]).text);
        Moments m = moments(mixes.shares, MIXES);
        double variance = 1 / (8 * alphas[i] + 4);
        assert_int_equal(mixes.cut, 0);
        assert_near(m.mean, 0.5, 3 * sqrt(variance / MIXES));
        assert_near(sqrt(m.variance), sqrt(variance), 0.045);
    }
}

static void cutmix_and_mixup_take_turns(void **state) {
    Mixes mixes = draw_mixes("--set model.mixup=0.8 --set model.cutmix=1 "
                             "--set model.mixup_prob=0.75 --set model.mixup_switch_prob=0.67");
    assert_in_range(mixes.cut, 16, 32);
    assert_in_range(mixes.blended, 5, 19);
    assert_in_range(MIXES - mixes.cut - mixes.blended, 5, 19);
}

/* ---- Evaluation ---- */

static Outcome evaluate(const char *arguments) {
    return trainhost_ok("eval " CLASSIFIER " --weights run %s "
                        "--set 'dataset={\"plugin\": \"replay\", \"path\": \"batches\"}'",
                        arguments);
}

static void evaluation_draws_nothing(void **state) {
    starting_weights(CLASSIFIER, "run", "");
    save_batch(noise_clips(0, 6));
    Outcome plain = evaluate("");
    assert_string_equal(evaluate("--set model.mixup=1 --set model.reprob=1 "
                                 "--set model.drop_path_rate=0.5 --set model.fc_drop_rate=0.5")
                            .out,
                        plain.out);
    Outcome smoothed = evaluate("--set model.smoothing=0.5");
    assert_near(printed_number(smoothed, "cross_entropy"), printed_number(plain, "loss"), 1e-6);
}

static void views_are_averaged_as_probabilities(void **state) {
    enum { SAMPLES = 16, VIEWS = 3 };
    starting_weights(CLASSIFIER, "run", "");
    save_batch(noise_clips(0, (int64_t)SAMPLES * VIEWS));
    const float *each = floats(predict(CLASSIFIER, ""), "scores");
    Batch batch = noise_clips(0, SAMPLES);
    memcpy(add_field(&batch, "video", TH_U8, TH_SHAPE(SAMPLES, VIEWS, FRAMES, SIDE, SIDE, 3)),
           tensor_named(read_tensors("batches/batch.safetensors"), "video")->data,
           (size_t)SAMPLES * VIEWS * CLIP_VALUES);
    save_batch(batch);
    const float *scores = floats(predict(CLASSIFIER, ""), "scores");
    double loss = 0, first = 0, in_five = 0;
    for (int64_t i = 0; i < SAMPLES; i++, scores += CLASSES, each += (int64_t)VIEWS * CLASSES) {
        int64_t better = 0;
        for (int64_t k = 0; k < CLASSES; k++) {
            assert_near(scores[k], (each[k] + each[CLASSES + k] + each[2L * CLASSES + k]) / 3,
                        1e-6);
            better += scores[k] > scores[i % CLASSES];
        }
        loss -= logf(scores[i % CLASSES]) / SAMPLES;
        first += better == 0;
        in_five += better < 5;
    }
    Outcome outcome = evaluate("");
    assert_true(first > 0 && in_five > first && in_five < SAMPLES);
    assert_near(printed_number(outcome, "loss"), loss, 1e-5);
    assert_near(printed_number(outcome, "class_acc"), first / SAMPLES, 1e-7);
    assert_near(printed_number(outcome, "top5_acc"), in_five / SAMPLES, 1e-7);
}

static void a_label_out_of_range_is_refused(void **state) {
    save_batch(noise_clips(0, 4));
    trainhost_refuses("the label 3, but with num_classes 3",
                      "grad " CLASSIFIER " --batch batches/batch.safetensors --out g.safetensors "
                      "--set model.num_classes=3");
}

static void it_learns_the_colour_of_a_shape(void **state) {
    skip_if_sanitized();
    trainhost_ok(AUTOENCODER
                 " --set model.num_classes=6 --set model.embed_dim=32 --output run "
                 "--set train.steps=300 --set train.batch_size=16 --set model.mixup=0.2 "
                 "--set validation.dataset.count=100 --set validation.every=300");
    assert_true(logged("val_class_acc", 300) > 0.9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(stochastic_depth_rises_and_drops_whole_branches),
        SCRATCH_TEST(dropout_acts_just_before_the_head),
        SCRATCH_TEST(erasing_fills_one_box_with_noise),
        SCRATCH_TEST(mixup_draws_its_weight_from_a_beta),
        SCRATCH_TEST(cutmix_and_mixup_take_turns),
        SCRATCH_TEST(evaluation_draws_nothing),
        SCRATCH_TEST(views_are_averaged_as_probabilities),
        SCRATCH_TEST(a_label_out_of_range_is_refused),
        SCRATCH_TEST(it_learns_the_colour_of_a_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
