#include "beam.h"

#include <math.h>
#include <stdlib.h>

ThStatus beam_start(Beam *beam, int64_t width, int64_t steps, ThError *error) {
    *beam = (Beam){width,
                   calloc((size_t)width, sizeof(Hypothesis)),
                   calloc((size_t)width, sizeof(Hypothesis)),
                   .kept_count = 1,
                   .prefixes = calloc((size_t)(1 + width * steps), sizeof(Prefix)),
                   .prefix_count = 1};
    if (!beam->kept || !beam->offered || !beam->prefixes)
        return th_out_of_memory(error);
    beam->kept[0] = (Hypothesis){EMPTY_PREFIX, BLANK, 0, -INFINITY};
    return TH_OK;
}

void beam_free(Beam *beam) {
    free(beam->kept);
    free(beam->offered);
    free(beam->prefixes);
}

void beam_spell(const Beam *beam, int32_t prefix, int64_t count, int64_t *tokens) {
    for (int64_t i = count - 1; i >= 0; i--) {
        tokens[i] = prefix < 0 ? -1 : beam->prefixes[prefix].token;
        prefix = prefix <= EMPTY_PREFIX ? -1 : beam->prefixes[prefix].parent;
    }
}

static double log_add(double a, double b) {
    double top = fmax(a, b);
    return top == -INFINITY ? top : top + log1p(exp(fmin(a, b) - top));
}

/* ---- Choosing ---- */

/* 0 if it has not been made. */
static int32_t find_child(const Beam *beam, int32_t parent, int64_t token) {
    int32_t child = beam->prefixes[parent].first_child;
    while (child && beam->prefixes[child].token != token)
        child = beam->prefixes[child].next_sibling;
    return child;
}

static int32_t extended(Beam *beam, int32_t parent, int32_t token) {
    int32_t child = find_child(beam, parent, token);
    if (child)
        return child;
    Prefix *above = &beam->prefixes[parent];
    child = (int32_t)beam->prefix_count++;
    beam->prefixes[child] = (Prefix){token, above->length + 1, parent, 0, above->first_child};
    return above->first_child = child;
}

static Hypothesis *find_kept(const Beam *beam, int32_t prefix) {
    for (int64_t i = 0; i < beam->kept_count; i++)
        if (beam->kept[i].prefix == prefix)
            return &beam->kept[i];
    return NULL;
}

/* The first offer is always taken, so that scores that are not numbers leave a hypothesis. */
static bool is_wanted(const Beam *beam, double score) {
    if (beam->offered_count < beam->width)
        return beam->offered_count == 0 || score > -INFINITY;
    return score > beam->offered[beam->width - 1].score;
}

/* The offers stay in order, and of equals the earlier leads. */
static void offer(Beam *beam, Hypothesis hypothesis) {
    if (!is_wanted(beam, hypothesis.score))
        return;
    beam->offered_count = th_min_int(beam->offered_count + 1, beam->width);
    int64_t at = beam->offered_count - 1;
    for (; at > 0 && beam->offered[at - 1].score < hypothesis.score; at--)
        beam->offered[at] = beam->offered[at - 1];
    beam->offered[at] = hypothesis;
}

/* Offers that spell the same become one. */
static void keep_offers(Beam *beam) {
    beam->kept_count = 0;
    for (int64_t i = 0; i < beam->offered_count; i++) {
        Hypothesis next = beam->offered[i];
        if (next.token != BLANK)
            next.prefix = extended(beam, next.prefix, next.token);
        Hypothesis *same = find_kept(beam, next.prefix);
        if (same)
            same->score = log_add(same->score, next.score);
        else
            beam->kept[beam->kept_count++] = next;
    }
    beam->offered_count = 0;
}

/* ---- The transducer: icefall's "modified" search, with at most one token a frame ---- */

void beam_step_transducer(Beam *beam, const float *log_probs, int64_t vocabulary, int64_t silent) {
    for (int64_t i = 0; i < beam->kept_count; i++)
        for (int32_t token = 0; token < vocabulary; token++)
            offer(beam, (Hypothesis){beam->kept[i].prefix, token == silent ? BLANK : token,
                                     beam->kept[i].score + log_probs[i * vocabulary + token]});
    keep_offers(beam);
}

/* ---- CTC: prefix search ---- */

/* Of the alignments after which `token` starts a new one. A repeat needs a blank in between. */
static double ready_for(const Beam *beam, const Hypothesis *from, int32_t token) {
    if (token != beam->prefixes[from->prefix].token)
        return from->score;
    double gap = from->after_token - from->score;
    return gap < 0 ? from->score + log(-expm1(gap)) : -INFINITY;
}

static void offer_unchanged(Beam *beam, const Hypothesis *from, const float *log_probs) {
    const Prefix *prefix = &beam->prefixes[from->prefix];
    const Hypothesis *shorter = prefix->length ? find_kept(beam, prefix->parent) : NULL;
    double arriving = shorter ? ready_for(beam, shorter, prefix->token) : -INFINITY;
    double after_token = log_add(from->after_token, arriving) + log_probs[prefix->token];
    offer(beam, (Hypothesis){from->prefix, BLANK,
                             log_add(from->score + log_probs[BLANK], after_token), after_token});
}

void beam_step_ctc(Beam *beam, const float *log_probs, int64_t vocabulary) {
    const Hypothesis *end = beam->kept + beam->kept_count;
    for (const Hypothesis *from = beam->kept; from < end; from++)
        offer_unchanged(beam, from, log_probs);
    for (const Hypothesis *from = beam->kept; from < end; from++)
        for (int32_t token = 1; token < vocabulary; token++) {
            double score = ready_for(beam, from, token) + log_probs[token];
            if (!is_wanted(beam, score))
                continue;
            int32_t longer = find_child(beam, from->prefix, token);
            if (!longer || !find_kept(beam, longer)) /* else it has been counted there */
                offer(beam, (Hypothesis){from->prefix, token, score, score});
        }
    keep_offers(beam);
}
