/* Which commands read each seed. None of them starts a plugin that the input chose, other than a
 * model, so no input can reach the network or a shell. */
#include "fuzz/fuzz.h"

#define INSPECT(plugin) "inspect $ --set dataset.plugin=" plugin
#define CHECK(config, path) "data --check --config " config " --set dataset.path=" path
#define EEG(path)                                                                                  \
    { "inspect " path " --config eeg.json", CHECK("eeg.json", path) }
#define EXPORT(path) "weights export " path " out/model.pt --format upstream"

const Target fuzz_targets[] = {
    {"pickle",
     "eeg latents",
     {{"eeg*.pth", EEG("$"), read_tensor_file},
      {"latents*", {INSPECT("latents")}},
      {"*.pt", {NULL}, read_tensor_file}}},
    {"safetensors",
     "mlp",
     {{"@(plain.*|*.index.json)", {NULL}, read_tensor_file},
      {"parts/*", {EXPORT("parts/model.safetensors")}},
      {"peft/*", {EXPORT("peft") " --config mlp.json --set train.init=model.safetensors"}},
      {"*.safetensors", {EXPORT("$"), EXPORT("$") " --config mlp.json --overwrite"}}}},
    {"arrays",
     "eeg images",
     {{"eeg*.np[yz]", EEG("$"), read_tensor_file},
      {"*.np[yz]", {NULL}, read_tensor_file},
      {"*-ubyte", {CHECK("images.json", "a-images-idx3-ubyte")}},
      {"*.@(png|webp)", {NULL}, read_exif}}},
    {"eeg",
     "eeg",
     {{"binary.@(vhdr|vmrk)", EEG("binary.vhdr")},
      {"text.@(vhdr|dat)", EEG("text.vhdr")},
      {"*.@(edf|bdf|csv)", EEG("$")}}},
    {"lists",
     "video speech latents",
     {{"video*", {INSPECT("video")}},
      {"speech*", {INSPECT("speech")}},
      {"kaldi/*", {"inspect kaldi --set dataset.plugin=speech --set dataset.trust_durations=1"}},
      {"libri/*.txt", {"inspect libri --set dataset.plugin=speech"}},
      {"latents*", {INSPECT("latents"), "data --check --plugin latents --set dataset.path=$"}}}},
    {"tokenizers",
     "speech",
     {{"speech/@(*.txt|*.vocab)",
       {"data --check --config speech/run.json --set dataset.vocabulary=$"}},
      {"speech/*.jsonl",
       {"data --check --config speech/run.json",
        "data --check --config speech/run.json --set dataset.vocabulary=speech/pieces.vocab"}},
      {"@(clip|t5)*/*", {NULL}, read_tokenizer}}},
    {"checkpoint",
     "mlp",
     {{"run/history.bin", {"report run", "train --config run.json"}, .changes_folder = true},
      {"run/!(*.safetensors)", {"train --config run.json"}, .changes_folder = true}}},
    {"config",
     "dit video",
     {{"overrides.txt", {NULL}, read_overrides},
      {"*.env", {NULL}, read_environment},
      {"netrc", {NULL}, read_netrc},
      {"summary.json", {NULL}, read_python_json},
      {"*.json", {NULL}, read_config}}},
};

const int64_t fuzz_target_count = TH_COUNT(fuzz_targets);
