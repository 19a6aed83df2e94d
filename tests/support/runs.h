/* Small runs that several test programs use. */
#ifndef TESTS_SUPPORT_RUNS_H
#define TESTS_SUPPORT_RUNS_H

#include "support/command.h"

/* tests/plugins/line.c on numbers.c, in order, by plain gradient descent at the rate 0.1. */
#define LINE_CONFIG                                                                                \
    "{\"output\": \"run\", \"model\": {\"plugin\": \"line\"}, \"dataset\": {\"plugin\": "          \
    "\"numbers\"},"                                                                                \
    " \"optimizer\": {\"plugin\": \"sgd\", \"lr\": 0.1},"                                          \
    " \"train\": {\"batch_size\": 1, \"steps\": 4, \"shuffle\": false}}"

/* tests/plugins/maze.c, whose graph differs from one micro-batch to the next. */
#define MAZE_CONFIG                                                                                \
    "{\"model\": {\"plugin\": \"maze\"}, \"device\": \"reference\","                               \
    " \"dataset\": {\"plugin\": \"numbers\", \"values\": [0.1, 0.2, 0.3,"                          \
    " 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6]},"                            \
    " \"optimizer\": {\"plugin\": \"adamw\", \"lr\": 0.01, \"eps\": 1e-4},"                        \
    " \"train\": {\"batch_size\": 1, \"steps\": 12}}"

/* tests/plugins/loom.c, with an adapter on each layer that can have one. */
#define LOOM_CONFIG                                                                                \
    "{\"model\": {\"plugin\": \"loom\"},"                                                          \
    " \"dataset\": {\"plugin\": \"numbers\", \"values\": [0.1, 0.2, 0.3,"                          \
    " 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3, 1.4, 1.5, 1.6]},"                            \
    " \"lora\": {\"rank\": 2, \"alpha\": 3, \"targets\": \"blocks\","                              \
    " \"train_in_full\": \"*.1.norm\"},"                                                           \
    " \"optimizer\": {\"plugin\": \"adamw\", \"lr\": 0.003},"                                      \
    " \"train\": {\"batch_size\": 1, \"steps\": 3, \"init\": \"base/model.safetensors\"}}"

/* Writes LOOM_CONFIG as run.json, and a base for it. */
void write_loom(void);

/* Arguments for a DiT of a few thousand parameters on generated clips. */
#define TINY_DIT                                                                                   \
    "--config " TEST_SOURCE_DIR "/examples/dit.json --set model.num_single_layers=1 "              \
    "--set model.num_attention_heads=2 --set model.attention_head_dim=8 "                          \
    "--set model.caption_vocabulary=32 --set model.caption_layers=1 "                              \
    "--set model.joint_attention_dim=8 --set model.pooled_projection_dim=8 "                       \
    "--set dataset.height=16 --set dataset.width=16 --set dataset.frames=3 "                       \
    "--set train.batch_size=4 --set scheduler.warmup_steps=2"

/* A VideoMAE as small, on generated clips of 2 slices of 4 x 4 cubes. */
#define TINY_VIDEOMAE                                                                              \
    "--config " TEST_SOURCE_DIR "/examples/videomae.json --set model.patch_size=4 "                \
    "--set model.encoder_embed_dim=12 --set model.encoder_depth=2 --set "                          \
    "model.encoder_num_heads=2 "                                                                   \
    "--set model.decoder_embed_dim=8 --set model.decoder_depth=1 --set model.decoder_num_heads=2 " \
    "--set model.mask_ratio=0.75 --set train.batch_size=4 --set scheduler.warmup_steps=2 "         \
    "--set 'dataset={\"plugin\": \"shapes\", \"count\": 48, \"height\": 16, \"width\": 16}'"

#define MLP "--config " TEST_SOURCE_DIR "/examples/mlp.json"
#define BOTH_AVERAGES                                                                              \
    "--set 'averaging=[{\"plugin\": \"ema\", \"every\": 2}, {\"plugin\": \"running_mean\", "       \
    "\"every\": 3}]'"

/* Writes LINE_CONFIG as run.json, and trains it afresh with further arguments. */
static inline Outcome train_line(const char *arguments) {
    write_text("run.json", LINE_CONFIG);
    return trainhost_ok("--config run.json --overwrite %s", arguments);
}

static inline double final_value(const char *name, int64_t index) {
    return tensor_value(read_tensors("run/model.safetensors"), name, index);
}

static inline double logged(const char *column, int64_t step) {
    return csv_value("run/metrics.csv", column, step);
}

/* Fails unless both runs ended with the same bytes of weights, and logged the same figures. */
void assert_same_run(const char *a, const char *b);

#endif
