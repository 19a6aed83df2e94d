/* Which cubes are hidden. Masks are made on the host, since they decide the graph's shapes. */
#include "videomae.h"

/* The tokens from `first` on fall into runs of `length`, and each run hides some of its own. */
typedef struct Pattern {
    int64_t first, length, runs;
    int64_t fewest, most; /* hidden in a run */
} Pattern;

static int64_t share_of(double ratio, int64_t count) {
    return (int64_t)(ratio * (double)count);
}

static Pattern pattern_of(const VideoMae *m) {
    Pattern pattern = {.length = m->mask_type == MASK_RANDOM ? m->tokens : m->places};
    pattern.runs = m->tokens / pattern.length;
    if (m->mask_type >= MASK_TABLE)
        pattern.runs = th_min_int(m->tubelet_size, m->slices);
    pattern.first = m->tokens - pattern.runs * pattern.length;
    pattern.fewest = pattern.most = share_of(m->mask_ratio, pattern.length);
    if (m->mask_type > MASK_TABLE) {
        pattern.fewest = m->mask_type == MASK_TABLE_MASKVIT ? pattern.length / 2 : 0;
        pattern.most = pattern.length;
    }
    return pattern;
}

ThStatus check_masking(const VideoMae *m, ThError *error) {
    Pattern pattern = pattern_of(m);
    if (pattern.most == 0)
        return th_refuse(error, "a mask_ratio of %g hides none of the %lld places; raise it",
                         m->mask_ratio, (long long)pattern.length);
    if (pattern.fewest * pattern.runs == m->tokens)
        return th_refuse(error, "a mask_ratio of %g leaves nothing visible; lower it",
                         m->mask_ratio);
    return TH_OK;
}

static int64_t hidden_in_a_run(const VideoMae *m, Pattern pattern, double uniform) {
    switch (m->mask_type) {
    case MASK_TABLE_MAGVIT: return share_of(cos(TH_PI * uniform / 2), pattern.length);
    case MASK_TABLE_MASKVIT: return share_of((1 + uniform) / 2, pattern.length);
    default: return pattern.most;
    }
}

/* Selection sampling: each place is hidden with the chance that those still wanted have among
 * those still left, which makes every choice of `count` equally likely. */
static void hide(uint8_t *is_hidden, int64_t length, int64_t count, ThTensor draws, int64_t first) {
    for (int64_t i = 0; i < length; i++) {
        is_hidden[i] = th_value(draws, first + i) * (double)(length - i) < (double)count;
        count -= is_hidden[i];
    }
}

static void draw_masks(const VideoMae *m, ThScope s, int64_t clips, uint8_t *is_hidden) {
    Pattern pattern = pattern_of(m);
    ThTensor ratios = th_uniform(s, "mask_ratio", TH_SHAPE(clips));
    ThTensor draws = th_uniform(s, "mask_places", TH_SHAPE(clips, m->tokens));
    for (int64_t clip = 0; clip < clips; clip++) {
        int64_t count = hidden_in_a_run(m, pattern, th_value(ratios, clip));
        for (int64_t run = 0; run < pattern.runs; run++) {
            int64_t at = clip * m->tokens + pattern.first + run * pattern.length;
            if (m->mask_type == MASK_TUBE && run > 0)
                memcpy(is_hidden + at, is_hidden + at - pattern.length, (size_t)pattern.length);
            else
                hide(is_hidden + at, pattern.length, count, draws, at);
        }
    }
}

static void read_masks(const VideoMae *m, ThScope s, ThTensor given, int64_t clips,
                       uint8_t *is_hidden) {
    ThShape has = th_shape(given), wanted = TH_SHAPE(clips, m->tokens);
    if (!th_require(s, th_shape_equal(&has, &wanted), "\"random.mask\" is %s, but should be %s",
                    th_shape_text(&has).text, th_shape_text(&wanted).text))
        return;
    for (int64_t i = 0; i < clips * m->tokens; i++)
        is_hidden[i] = th_value(given, i) != 0;
}

/* Gives the number that are visible. */
static int64_t sort_tokens(const uint8_t *is_hidden, int64_t tokens, int32_t *order) {
    int64_t visible = 0;
    for (int32_t i = 0; i < tokens; i++)
        if (!is_hidden[i])
            order[visible++] = i;
    order += visible;
    for (int32_t i = 0; i < tokens; i++)
        if (is_hidden[i])
            *order++ = i;
    return visible;
}

Masks choose_masks(const VideoMae *m, ThScope s, int64_t clips) {
    uint8_t *is_hidden = TH_SCRATCH(s, uint8_t, clips * m->tokens);
    int32_t *order = TH_SCRATCH(s, int32_t, clips * m->tokens);
    int32_t *lengths = TH_SCRATCH(s, int32_t, clips);
    ThTensor given = th_optional_input(s, "random.mask");
    Masks masks = {0};
    if (th_failed(s) || !is_hidden || !order || !lengths)
        return (Masks){th_scalar(s, 0), 1, 1};
    if (th_present(given)) {
        read_masks(m, s, given, clips, is_hidden);
    } else {
        /* The bounds, so that masks of every size share one plan. */
        Pattern pattern = pattern_of(m);
        masks.visible = m->tokens - pattern.fewest * pattern.runs;
        masks.hidden = pattern.most * pattern.runs;
        draw_masks(m, s, clips, is_hidden);
    }
    for (int64_t clip = 0; clip < clips; clip++) {
        int64_t visible =
            sort_tokens(is_hidden + clip * m->tokens, m->tokens, order + clip * m->tokens);
        lengths[clip] = (int32_t)visible;
        masks.visible = th_max_int(masks.visible, visible);
        masks.hidden = th_max_int(masks.hidden, m->tokens - visible);
        masks.hidden_total += m->tokens - visible;
    }
    th_require(s, masks.visible > 0 && masks.hidden > 0,
               "\"random.mask\" must hide some tokens (1) and show others (0)");
    masks.order = th_constant(s, TH_I32, TH_SHAPE(clips, m->tokens), order);
    if (masks.visible + masks.hidden > m->tokens) {
        masks.lengths = th_constant(s, TH_I32, TH_SHAPE(clips), lengths);
        masks.is_visible = th_less(th_unsqueeze(th_arange(s, m->tokens), -1),
                                   th_reshape(masks.lengths, TH_SHAPE(clips, 1, 1)));
    }
    return masks;
}
