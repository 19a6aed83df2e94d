#include "support/eeg_mae.h"

#include <trainhost/random.h>

#include "formats/numpy.h"

static void write_noise(Path path, ThShape shape) {
    float *values = POOL_NEW(scratch_pool(), float, th_shape_count(&shape));
    for (int64_t i = 0; i < th_shape_count(&shape); i++)
        values[i] = (float)th_random_normal(th_random_named(0, path.text), (uint64_t)i);
    EXPECT_OK(folder_make(path_folder(path.text).text, &error));
    EXPECT_OK(npy_write(path.text, &(ThArray){values, TH_F32, shape}, &error));
}

Path tiny_eeg_mae(void) {
    require_plugin("eeg");
    for (int i = 0; i < 5; i++)
        write_noise(path_format("recordings/%d.npy", i), TH_SHAPE(3, 48));
    for (int i = 0; i < 2; i++)
        write_noise(path_format("features/%d.npy", i), TH_SHAPE(5, 2, 2));
    write_text("eeg.json",
               "{\"model\": {\"plugin\": \"eeg_mae\", \"embed_dim\": 16, \"depth\": 2,"
               " \"num_heads\": 2, \"decoder_embed_dim\": 8, \"decoder_depth\": 1,"
               " \"decoder_num_heads\": 1, \"mask_ratio\": 0.5, \"focus_range\": [4, 12],"
               " \"use_nature_img_loss\": true, \"img_feature_channels\": 5,"
               " \"img_feature_size\": 2},"
               " \"dataset\": {\"plugin\": \"eeg\", \"path\": \"recordings\", \"length\": 16,"
               " \"image_features\": \"features\"},"
               " \"train\": {\"batch_size\": 2}}");
    return path_format("--config eeg.json");
}
