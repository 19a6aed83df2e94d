/* Which tokens the encoder sees. */
#include "eeg_mae.h"

typedef struct Ticket {
    double rank, noise;
    int64_t token;
} Ticket;

static int compare_tickets(const void *left, const void *right) {
    const Ticket *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->noise != b->noise)
        return a->noise < b->noise ? -1 : 1;
    return a->token < b->token ? -1 : a->token > b->token;
}

/* The lowest ranks stay visible. Hiding the highest ln(u) / weight is the same as drawing the
 * hidden tokens one by one, in proportion to their weights. */
static double rank_of(const Mae *mae, int64_t token, double noise) {
    if (!mae->focus_range.count)
        return noise;
    bool in_focus = token >= mae->focus_range.items[0] / mae->patch_size &&
                    token < mae->focus_range.items[1] / mae->patch_size;
    double weight = in_focus ? mae->focus_rate : 1 - mae->focus_rate;
    return weight > 0 && noise > 0 ? log(noise) / weight : -INFINITY;
}

static int64_t *draw_order(const Mae *mae, ThScope s, int64_t windows) {
    int64_t tokens = mae->tokens;
    ThTensor draws = th_uniform(s, "mask_noise", TH_SHAPE(windows, tokens));
    int64_t *order = TH_SCRATCH(s, int64_t, windows * tokens);
    Ticket *tickets = TH_SCRATCH(s, Ticket, tokens);
    for (int64_t window = 0; window < windows && !th_failed(s); window++) {
        for (int64_t token = 0; token < tokens; token++) {
            double noise = th_value(draws, window * tokens + token);
            if (!th_require(s, !isnan(noise), "random.mask_noise holds a NaN"))
                return NULL;
            tickets[token] = (Ticket){rank_of(mae, token, noise), noise, token};
        }
        qsort(tickets, (size_t)tokens, sizeof *tickets, compare_tickets);
        for (int64_t i = 0; i < tokens; i++)
            order[window * tokens + i] = tickets[i].token;
    }
    return order;
}

Masking draw_masking(const Mae *mae, ThScope s, int64_t windows) {
    int64_t tokens = mae->tokens, visible = mae->visible_tokens;
    const int64_t *order = draw_order(mae, s, windows);
    int64_t *encoder_rows = TH_SCRATCH(s, int64_t, (1 + visible) * windows);
    int64_t *decoder_rows = TH_SCRATCH(s, int64_t, (1 + tokens) * windows);
    bool *is_hidden = TH_SCRATCH(s, bool, (windows * tokens));
    if (!order || th_failed(s))
        return (Masking){0};
    for (int64_t window = 0; window < windows; window++)
        for (int64_t i = 0; i < tokens; i++) {
            int64_t token = order[window * tokens + i];
            if (i < visible)
                encoder_rows[window * (1 + visible) + 1 + i] = 1 + token;
            decoder_rows[window * (1 + tokens) + 1 + token] = 1 + th_min_int(i, visible);
            is_hidden[window * tokens + token] = i >= visible;
        }
    Masking masking = {order};
    masking.encoder_rows = th_constant(s, TH_I64, TH_SHAPE(windows, 1 + visible), encoder_rows);
    masking.decoder_rows = th_constant(s, TH_I64, TH_SHAPE(windows, 1 + tokens), decoder_rows);
    masking.is_hidden = th_constant(s, TH_BOOL, TH_SHAPE(windows, tokens), is_hidden);
    return masking;
}
