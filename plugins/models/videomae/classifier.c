/* The encoder with a linear head on the mean of its tokens. */
#include "videomae.h"

#define WEIGHT_DEVIATION 0.02

/* The logarithm of the mean probability over the views, without underflow. */
static ThTensor average_views(ThTensor log_probabilities, int64_t samples) {
    if (th_dim(log_probabilities, 0) == samples)
        return log_probabilities;
    ThTensor views = th_replace_axis(log_probabilities, 0, TH_SHAPE(samples, -1));
    ThTensor largest = th_stop_gradient(th_reduce(TH_OP_MAX, views, 1, 1));
    return th_squeeze(th_add(th_log(th_mean_kept(th_exp(th_sub(views, largest)), 1)), largest), 1);
}

Classified classify(const VideoMae *m, ThScope s, ThTensor normalised_cubes) {
    ThTransformer blocks = block_settings(m, m->encoder.heads);
    blocks.deviation = WEIGHT_DEVIATION;
    Classified out = {.tokens = run_encoder(m, s, blocks, normalised_cubes, TH_NONE)};
    out.features = th_layer_norm(th_scope(s, "fc_norm"), th_mean(out.tokens, 1), NORM_EPSILON);
    ThTensor kept = th_dropout(th_scope(s, "fc_dropout"), out.features, m->fc_drop_rate);
    out.logits = th_linear_with(th_scope(s, "head"), kept, m->num_classes,
                                TH_NORMAL(WEIGHT_DEVIATION * m->init_scale));
    out.log_probabilities =
        average_views(th_log_softmax(out.logits), th_dim(th_input(s, "video"), 0));
    return out;
}

ThName class_name(const VideoMae *m, int64_t index) {
    const char *line = m->host->fact(m->host, "class_names");
    for (int64_t i = 0; line && i < index; i++)
        if ((line = strchr(line, '\n')))
            line++;
    int length = line ? (int)strcspn(line, "\n") : 0;
    return length ? th_name("%.*s", length, line) : th_name("%lld", (long long)index);
}

static ThTensor read_labels(const VideoMae *m, ThScope s) {
    ThTensor labels = th_input(s, "label");
    int64_t samples = th_dim(th_input(s, "video"), 0);
    th_require(s, th_count(labels) == samples && !th_dtype_is_float(th_dtype(labels)),
               "\"label\" must be one whole number for each of the %lld clips", (long long)samples);
    for (int64_t i = 0; i < th_count(labels); i++) {
        double label = th_value(labels, i);
        th_require(s, label >= 0 && label < (double)m->num_classes,
                   "a clip has the label %.0f, but with num_classes %lld they go from 0 to %lld",
                   label, (long long)m->num_classes, (long long)m->num_classes - 1);
    }
    return th_reshape(th_cast(labels, TH_I64), TH_SHAPE(samples, 1));
}

static void report_accuracy(const VideoMae *m, ThScope s, ThTensor log_probabilities,
                            ThTensor labels) {
    ThTensor own = th_gather(log_probabilities, -1, labels);
    ThTensor best = th_unsqueeze(th_argmax(log_probabilities, -1), -1);
    ThTensor beaten = th_sum(th_cast(th_less(log_probabilities, own), TH_F32), -1);
    ThTensor is_in_five = th_less_equal(th_scalar(s, (double)m->num_classes - 5), beaten);
    th_mean_metric(s, "class_acc", th_cast(th_equal(best, labels), TH_F32));
    th_mean_metric(s, "top5_acc", th_cast(is_in_five, TH_F32));
    if (!th_training(s))
        th_mean_metric(s, "cross_entropy", th_neg(own));
}

void finetune(const VideoMae *m, ThScope s) {
    ThTensor cubes = normalised(read_cubes(m, s));
    ThTensor labels = read_labels(m, s);
    ThTensor one_hot = th_cast(th_equal(labels, th_arange(s, m->num_classes)), TH_F32);
    ThTensor targets =
        th_offset(th_scale(one_hot, 1 - m->smoothing), m->smoothing / (double)m->num_classes);
    bool mixes = th_training(s) && (m->mixup > 0 || m->cutmix > 0);
    if (th_training(s) && m->reprob > 0)
        cubes = erase_boxes(m, th_scope(s, "erase"), cubes);
    if (mixes)
        mix_batch(m, th_scope(s, "mix"), &cubes, &targets);
    ThTensor log_probabilities = classify(m, s, cubes).log_probabilities;
    th_mean_loss(s, th_neg(th_sum(th_mul(targets, log_probabilities), -1)));
    if (!mixes) /* a blend has no one right answer */
        report_accuracy(m, s, th_stop_gradient(log_probabilities), labels);
}
