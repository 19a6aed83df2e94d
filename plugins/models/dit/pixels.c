/* What stands in for a VAE when there is none: a fixed packing that loses nothing. */
#include "dit.h"

ThTensor pack_pixels(const Dit *dit, ThTensor video) {
    int64_t batch = th_dim(video, 0), frames = th_dim(video, 1), side = dit->pixel_patch;
    int64_t height = th_dim(video, 2), width = th_dim(video, 3), multiple = side * SIZE_MULTIPLE;
    th_require(th_scope_of(video), th_dtype(video) == TH_U8 && th_dim(video, 4) == 3,
               "\"video\" must be RGB bytes");
    th_require(
        th_scope_of(video), height % multiple == 0 && width % multiple == 0,
        "frames are %lldx%lld, but with a pixel_patch of %lld both sides must be multiples of %lld",
        (long long)height, (long long)width, (long long)side, (long long)multiple);
    ThTensor values = th_offset(th_scale(video, 1 / 127.5), -1);
    values =
        th_reshape(values, TH_SHAPE(batch, frames, height / side, side, width / side, side * 3));
    return th_flatten(th_transpose(values, 3, 4), 4);
}

ThTensor unpack_pixels(const Dit *dit, ThTensor frames) {
    int64_t side = dit->pixel_patch;
    ThShape shape = TH_SHAPE(th_dim(frames, 0), th_dim(frames, 1), th_dim(frames, 2) * side,
                             th_dim(frames, 3) * side, 3);
    ThTensor values = th_transpose(th_replace_axis(frames, 4, TH_SHAPE(side, side * 3)), 3, 4);
    return th_cast(th_offset(th_scale(th_reshape(values, shape), 127.5), 128),
                   TH_U8); /* rounds and clamps */
}
