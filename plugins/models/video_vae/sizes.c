/* The sizes of clips and of their latents, and which of them the network can take. */
#include "video_vae.h"

Extent enlarged(Extent extent, Scale scale) {
    return (Extent){extent.clips, 1 + (extent.frames - 1) * scale.time, extent.height * scale.space,
                    extent.width * scale.space};
}

Extent extent_of(const ThArray *field) {
    const int64_t *sizes = field->shape.dims + (field->dtype == TH_U8 ? 1 : 2);
    return (Extent){field->shape.dims[0], sizes[0], sizes[1], sizes[2]};
}

ThShape shape_of(Extent e, int64_t channels, ThDtype dtype) {
    return dtype == TH_U8 ? TH_SHAPE(e.clips, e.frames, e.height, e.width, channels)
                          : TH_SHAPE(e.clips, channels, e.frames, e.height, e.width);
}

const char *field_name(const Half *half) {
    return half->decodes ? "latents" : "video";
}

static ThStatus check_layout(const Half *half, const ThArray *field, ThError *error) {
    int64_t channels = half->decodes ? half->latent_channels : COLOURS;
    ThShape needed = shape_of(extent_of(field), channels, field->dtype);
    bool is_known = th_dtype_is_float(field->dtype) || (field->dtype == TH_U8 && !half->decodes);
    if (!is_known || !th_shape_equal(&field->shape, &needed))
        return th_refuse(
            error, "\"%s\" is %s %s, but must be %sfloats [clips, %lld, frames, height, width]",
            field_name(half), th_dtype_name(field->dtype), th_shape_text(&field->shape).text,
            half->decodes ? "" : "uint8 [clips, frames, height, width, 3] or ",
            (long long)channels);
    if (th_shape_count(&needed) == 0)
        return th_refuse(error, "\"%s\" is empty: %s", field_name(half),
                         th_shape_text(&needed).text);
    return TH_OK;
}

ThStatus measure_input(const Half *half, const ThArray *field, Extent *latents, ThError *error) {
    if (!half->is_loaded)
        return th_refuse(error, "\"%s\" needs the %s, which model.parts leaves out",
                         field_name(half), half->decodes ? "decoder" : "encoder");
    TH_TRY(check_layout(half, field, error));
    Extent given = extent_of(field);
    Scale scale = half->decodes ? (Scale){1, 1} : half->scale;
    *latents = (Extent){given.clips, 1 + (given.frames - 1) / scale.time,
                        given.height / scale.space, given.width / scale.space};
    Extent fitting = enlarged(*latents, scale);
    if (fitting.frames != given.frames)
        return th_refuse(error,
                         "\"video\" has %lld frames, but needs 1 more than a multiple of %lld, "
                         "such as %lld or %lld",
                         (long long)given.frames, (long long)scale.time, (long long)fitting.frames,
                         (long long)fitting.frames + scale.time);
    if (fitting.height != given.height || fitting.width != given.width)
        return th_refuse(error,
                         "\"video\" is %lld high and %lld wide, but both must be multiples of "
                         "%lld; scale or crop it",
                         (long long)given.height, (long long)given.width, (long long)scale.space);
    return TH_OK;
}
