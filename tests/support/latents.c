#include "support/latents.h"

#include <trainhost/random.h>

#include "formats/convert.h"
#include "formats/tensor_file.h"

double stored_value(const char *path, int64_t index) {
    return (double)(th_random_below(th_random_named(0, path), (uint64_t)index, 129) - 64) / 16;
}

static TensorToWrite filled(const char *path, const char *name, ThDtype dtype, ThShape shape) {
    int64_t count = th_shape_count(&shape);
    double *values = POOL_NEW(scratch_pool(), double, count);
    void *data = POOL_NEW(scratch_pool(), double, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = stored_value(path, i);
    elements_convert(data, dtype, values, TH_F64, count);
    return (TensorToWrite){name, {data, dtype, shape}};
}

static void write_all(const char *path, const TensorToWrite *tensors, int64_t count) {
    EXPECT_OK(folder_make(path_folder(path).text, &error));
    EXPECT_OK(tensor_file_write(path, &(TensorSource){tensors, count}, &error));
}

void write_latent(const char *path, ThDtype dtype, ThShape shape) {
    TensorToWrite tensor = filled(path, "latent", dtype, shape);
    write_all(path, &tensor, 1);
}

void write_features(const char *path, ThDtype dtype, int64_t real_tokens, int64_t width) {
    int64_t mask[5];
    for (int64_t i = 0; i < TH_COUNT(mask); i++)
        mask[i] = i < real_tokens;
    TensorToWrite tensors[] = {filled(path, "prompt_embed", dtype, TH_SHAPE(1, 5, width)),
                               {"prompt_attention_mask", {mask, TH_I64, TH_SHAPE(1, 5)}},
                               filled(path, "pooled_prompt_embed", dtype, TH_SHAPE(1, 4))};
    write_all(path, tensors, TH_COUNT(tensors));
}

ThShape mixed_latent_shape(int64_t index) {
    return index < 4   ? TH_SHAPE(1, 2, 1, 8, 8)
           : index < 8 ? TH_SHAPE(1, 2, 3, 16, 8)
                       : TH_SHAPE(1, 2, 5, 8, 16);
}

Path tiny_mmdit(void) {
    const ThDtype types[] = {TH_BF16, TH_F16, TH_F32};
    Path lines = {""};
    for (int i = 0; i < MIXED_LATENTS; i++) {
        write_latent(path_format("set/latents/%d.pt", i).text, types[i % 3], mixed_latent_shape(i));
        write_features(path_format("set/text/%d.pt", i).text, types[i % 3], 2 + i % 4, 6);
        lines = path_format("%s{\"text\": \"%d\", \"latent\": \"latents/%d.pt\", "
                            "\"text_fea\": \"text/%d.pt\"}\n",
                            lines.text, i, i, i);
    }
    write_text("set/annotations.jsonl", lines.text);
    write_features("set/empty_prompt.pt", TH_BF16, 1, 6);
    write_text("mmdit.json",
               "{\"model\": {\"plugin\": \"dit\", \"model_name\": \"pyramid_mmdit\","
               " \"num_layers\": 2, \"num_attention_heads\": 2, \"attention_head_dim\": 8,"
               " \"pos_embed_max_size\": 9, \"cfg_rate\": 0.3},"
               " \"dataset\": {\"plugin\": \"latents\", \"path\": \"set\"},"
               " \"optimizer\": {\"plugin\": \"adamw\", \"lr\": 0.002},"
               " \"train\": {\"batch_size\": 4}}");
    return path_format("--config mmdit.json");
}
