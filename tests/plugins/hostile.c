/* A model whose names, captions and texts try to be markup, formulas or broken JSON. */
#include <trainhost/model.h>

#define MARKUP "</script><img src=x onerror=\"document.title='run'\"> & <!-- \\ \"quoted\""

typedef struct Hostile {
    bool late, fails;
} Hostile;

static const ThOption options[] = {
    TH_FLAG(Hostile, late, false, "Reports one more figure"),
    TH_FLAG(Hostile, fails, false, "Makes a mistake in its preview"),
};

static void forward(const void *self, ThScope s) {
    const Hostile *hostile = self;
    ThTensor weight = th_param(s, "<b>weight", TH_SHAPE(2), TH_CONSTANT(1));
    th_mean_loss(s, th_mul(th_input(s, "x"), weight));
    th_metric(s, "=1+2", th_scalar(s, 3), 1);
    if (hostile->late)
        th_metric(s, "late", th_scalar(s, 7), 1);
    th_metric(s, "two\nlines, \"quoted\"", th_scalar(s, 4), 1);
    th_metric(s, MARKUP, th_scalar(s, NAN), 1);
}

static ThStatus preview(const void *self, const void *settings, ThSession *session,
                        ThError *error) {
    (void)settings;
    uint8_t pixels[2][4][6][3] = {0};
    memset(pixels[0], 200, sizeof pixels[0]);
    if (((const Hostile *)self)->fails)
        return th_fetch(session, "nothing", &(ThArray){0}, error);
    th_log_picture(session, "../" MARKUP, "=SUM(A1)\n" MARKUP,
                   &(ThArray){pixels, TH_U8, TH_SHAPE(1, 4, 6, 3)}, 1);
    th_log_picture(session, "clip", "not UTF-8: \xff",
                   &(ThArray){pixels, TH_U8, TH_SHAPE(2, 4, 6, 3)}, 4);
    th_log_text(session, "text", "# größe\n" MARKUP);
    th_log_picture(session, "image", "", &(ThArray){pixels[1], TH_U8, TH_SHAPE(1, 4, 6, 3)}, 1);
    return TH_OK;
}

TH_MODEL_PLUGIN("hostile", Hostile, options, .forward = forward, .preview = preview)
