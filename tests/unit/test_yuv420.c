/* The video dataset's own scaling of 4:2:0, against libswscale's exact mode. */
#include <libswscale/swscale.h>
#include <trainhost/random.h>

#include "decoding/yuv420.h"
#include "support/testing.h"

static AVFrame *new_frame(int format, int height, int width) {
    AVFrame *frame = av_frame_alloc();
    frame->format = format;
    frame->height = height;
    frame->width = width;
    assert_int_equal(av_frame_get_buffer(frame, 0), 0);
    return frame;
}

static void scale_with_library(const Conversion *c, const AVFrame *from, AVFrame *to) {
    struct SwsContext *context = sws_getContext(
        c->from_width, c->from_height, AV_PIX_FMT_YUV420P, c->to_width, c->to_height, to->format,
        SWS_BICUBIC | SWS_ACCURATE_RND | SWS_BITEXACT | SWS_FULL_CHR_H_INT, NULL, NULL, NULL);
    const int *matrix = sws_getCoefficients(c->matrix);
    sws_setColorspaceDetails(context, matrix, c->range == AVCOL_RANGE_JPEG, matrix, 1, 0, 1 << 16,
                             1 << 16);
    sws_scale(context, (const uint8_t *const *)from->data, from->linesize, 0, from->height,
              to->data, to->linesize);
    sws_freeContext(context);
}

/* On noise, which shows any wrong weight, and overshoots. */
static void check(Conversion c, uint64_t key) {
    AVFrame *from = new_frame(c.format, c.from_height, c.from_width);
    for (size_t i = 0; i + sizeof key <= from->buf[0]->size; i += sizeof key)
        memcpy(from->buf[0]->data + i, &(uint64_t){th_random_bits(key, i)}, sizeof key);
    AVFrame *own = new_frame(AV_PIX_FMT_RGB24, c.to_height, c.to_width);
    AVFrame *expected = new_frame(AV_PIX_FMT_RGB24, c.to_height, c.to_width);
    scale_with_library(&c, from, expected);
    Yuv420 *scaler = yuv420_create(&c);
    for (int frame = 0; frame < 2; frame++)
        yuv420_convert(scaler, from, own->data[0], own->linesize[0]);
    for (int64_t y = 0; y < c.to_height; y++)
        if (memcmp(own->data[0] + y * own->linesize[0], expected->data[0] + y * own->linesize[0],
                   3 * (size_t)c.to_width) != 0)
            fail_because("%dx%d to %dx%d differs in row %d", c.from_width, c.from_height,
                         c.to_width, c.to_height, (int)y);
    yuv420_free(scaler);
    av_frame_free(&from);
    av_frame_free(&own);
    av_frame_free(&expected);
}

static void skip_without_avx2(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return;
#endif
    skip();
}

static void usual_sizes(void **state) {
    const Conversion cases[] = {{256, 340, 256, 340},
                                {720, 1280, 256, 455},
                                {720, 1280, 360, 640},
                                {1080, 1920, 224, 398},
                                {128, 228, 224, 399}};
    skip_without_avx2();
    for (int64_t i = 0; i < TH_COUNT(cases); i++) {
        assert_true(yuv420_suits(&cases[i]));
        check(cases[i], (uint64_t)i);
    }
}

/* SIZES=100000 is the long form. */
static void any_sizes_matrix_and_range(void **state) {
    const int matrices[] = {AVCOL_SPC_UNSPECIFIED, AVCOL_SPC_BT709, AVCOL_SPC_BT2020_NCL};
    int64_t count = getenv("SIZES") ? strtoll(getenv("SIZES"), NULL, 10) : 500, checked = 0;
    for (uint64_t key = 0; key < (uint64_t)count; key++) {
        int sides[4];
        for (uint64_t i = 0; i < 4; i++)
            sides[i] = (int)((i < 2 ? 12 : 2) * pow(i < 2 ? 30 : 150, th_random_uniform(key, i)));
        Conversion c = {sides[0],
                        sides[1],
                        key % 5 ? sides[2] : sides[0],
                        key % 7 ? sides[3] : sides[1],
                        AV_PIX_FMT_YUV420P,
                        matrices[key % 3],
                        key % 2 ? AVCOL_RANGE_JPEG : AVCOL_RANGE_MPEG};
        if (yuv420_suits(&c)) {
            check(c, key);
            checked++;
        }
    }
    skip_without_avx2();
    assert_true(checked > count / 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_sizes),
        cmocka_unit_test(any_sizes_matrix_and_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
