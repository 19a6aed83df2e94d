/* Loading weights that were made for another window length, or with the image branch. */
#include "eeg_mae.h"

/* The first row is the class token's. */
static void copy_nearest_rows(const void *context, const ThArray *sources, const ThArray *result) {
    (void)context;
    int64_t had = sources[0].shape.dims[1] - 1, tokens = result->shape.dims[1] - 1;
    int64_t width = result->shape.dims[2];
    for (int64_t row = 0; row <= tokens; row++) {
        int64_t from = row == 0 ? 0 : 1 + th_nearest_place(row - 1, had, tokens, TH_NEAREST);
        memcpy((double *)result->data + row * width, (const double *)sources[0].data + from * width,
               (size_t)width * sizeof(double));
    }
}

/* A table that differs in more than its length is left for the host to refuse. */
static void resize_table(const Mae *mae, ThWeights *weights, const char *name) {
    ThShape has, wanted;
    if (!th_weights_find(weights, name, &has) || !th_weights_wanted(weights, name, &wanted) ||
        has.rank != 3 || has.dims[0] != 1 || has.dims[1] < 2 || has.dims[1] == wanted.dims[1] ||
        has.dims[2] != wanted.dims[2])
        return;
    th_message(mae->host, TH_INFO, "%s is resized from %lld to %lld tokens", name,
               (long long)has.dims[1] - 1, (long long)mae->tokens);
    th_weights_derive(
        weights, name,
        (ThDerivation){
            .shape = wanted, .sources = &name, .source_count = 1, .compute = copy_nearest_rows});
}

ThStatus import_weights(const void *self, ThWeights *weights, ThError *error) {
    (void)error;
    const Mae *mae = self;
    if (!mae->use_nature_img_loss)
        th_weights_rename_prefix(weights, IMAGE_PREFIX, NULL);
    resize_table(mae, weights, "pos_embed");
    resize_table(mae, weights, "decoder_pos_embed");
    resize_table(mae, weights, IMAGE_PREFIX "decoder_pos_embed");
    return TH_OK;
}
