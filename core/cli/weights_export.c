/* weights export: a model's weights in the layout that another program loads. */
#include "cli/weights.h"
#include "history/history.h"
#include "lora/assembly.h"
#include "lora/peft.h"
#include "plugins/pretrained.h"
#include "support/message.h"
#include "train/settings.h"
#include "weights/locate.h"
#include "weights/sharded.h"

typedef struct Export {
    const char *format;
    Path path;
    Destination to;
    bool is_folder;
    int64_t shard_bytes;
    TensorFile file;
    Model model;
    Assembly assembly;
    Adaptation adaptation;
} Export;

static bool is_format(const Export *job, const char *format) {
    return !strcmp(job->format, format);
}

static bool is_listed(const char *word, const char *words) {
    return words && strstr(path_format("|%s|", words).text, path_format("|%s|", word).text);
}

static ThStatus read_sharding(Export *job, const Arguments *arguments, ThError *error) {
    Path index = shard_index_path(job->path.text);
    if (job->is_folder && path_exists(index.text) && !argument(arguments, "--overwrite"))
        return th_refuse(error, "%s exists; add --overwrite to replace it", index.text);
    if (!job->is_folder && argument(arguments, "--shard-bytes"))
        return th_refuse(error, "--shard-bytes needs a library's format, and a folder to write");
    if (is_format(job, "peft") && argument(arguments, "--shard-bytes"))
        return th_refuse(error, "PEFT reads no shards; leave out --shard-bytes");
    job->shard_bytes = is_format(job, "peft") ? INT64_MAX : USUAL_SHARD_BYTES;
    return argument_number(arguments, "--shard-bytes", 1, INT64_MAX, &job->shard_bytes, error);
}

static ThStatus write_weights(const Export *job, const TensorFile *from, ThError *error) {
    Path written = job->path;
    TH_TRY(job->is_folder ? weights_copy_sharded(from, job->to, job->shard_bytes, &written, error)
                          : weights_copy(from, job->to, error));
    puts(written.text);
    return TH_OK;
}

static const char *name_in_folder(const Export *job) {
    if (is_format(job, "peft"))
        return PEFT_WEIGHTS;
    return is_format(job, "diffusers") ? "diffusion_pytorch_model.safetensors"
                                       : "model.safetensors";
}

static bool holds_run(const char *folder) {
    return path_exists(path_format("%s/" HISTORY_NAME, folder).text) ||
           path_exists(path_format("%s/metrics.csv", folder).text);
}

/* Libraries load a folder, so that is what a name without a known ending means for them. */
static ThStatus read_destination(Export *job, const Arguments *arguments, ThError *error) {
    const char *out = arguments->inputs.items[1];
    job->is_folder = !is_format(job, "upstream") &&
                     (path_is_folder(out) || tensor_file_check_ending(out, error) != TH_OK);
    if (is_format(job, "peft") && !job->is_folder)
        return th_refuse(error, "--format peft writes a folder; name one in place of %s", out);
    job->path =
        job->is_folder ? path_format("%s/%s", out, name_in_folder(job)) : path_format("%s", out);
    if (job->is_folder && holds_run(out))
        return th_refuse(error, "%s is a run's folder; export to a new one", out);
    TH_TRY(destination_read(&job->to, job->path.text, arguments, error));
    TH_TRY(read_sharding(job, arguments, error));
    job->to.wrapping.key = argument(arguments, "--under");
    if (job->to.wrapping.key && path_has_ending(job->path.text, ".safetensors"))
        return th_refuse(error, "--under needs a PyTorch file; end the output's name in .pt");
    return TH_OK;
}

static const json_t *named_model(const Host *host) {
    return json_object_get(json_object_get(host->config.root, "model"), "plugin");
}

/* A model that cannot be had, and was not asked for, is no reason to refuse a plain copy. */
static ThStatus read_stored_model(Export *job, Host *host, bool is_needed, ThError *error) {
    bool was_named = named_model(host);
    TH_TRY(weights_read_model(&job->file, host, error));
    const char *name = json_string_value(named_model(host));
    if (was_named || !name || registry_check_stored(&host->registry, name, error) == TH_OK)
        return TH_OK;
    if (is_needed)
        return th_within(job->file.input.path, TH_BAD_INPUT, error);
    if (!path_has_ending(job->path.text, ".safetensors"))
        message(TH_WARNING, "%s is exported as a plain state dict: %s", job->file.input.path,
                error->message);
    json_object_del(host->config.root, "model");
    return TH_OK;
}

/* The original program may expect more than a state dict. */
static void wrap_as_upstream(Export *job, Host *host) {
    json_t *options = json_object_get(host->config.root, "model");
    const char *name = json_string_value(json_object_get(options, "plugin"));
    const Plugin *plugin;
    ThError unused;
    if (name && !job->to.wrapping.key && !path_has_ending(job->path.text, ".safetensors") &&
        registry_find(&host->registry, TH_KIND_MODEL, name, &plugin, &unused) == TH_OK)
        job->to.wrapping =
            (Wrapping){plugin->model.upstream_key, plugin->model.upstream_options_key, options};
}

static ThStatus open_model(Export *job, Host *host, ThError *error) {
    TrainSettings settings = {0};
    TH_TRY(weights_read_setup(&job->file, host, error));
    if (!named_model(host))
        return th_refuse(error, "%s does not say which model it is of; give its --config",
                         job->file.input.path);
    if (has_adapters(&job->file))
        TH_TRY(settings_read(host, &settings, error));
    host->device = "reference"; /* nothing is computed */
    json_object_del(host->config.root, "backend");
    return model_open_like(&job->model, host, (ModelSetup){.lora = settings.lora}, NULL, error);
}

static ThStatus merge(Export *job, ThError *error) {
    TH_TRY(assembly_merge(&job->assembly, &job->model, &job->file, error));
    if (base_is_at(&job->assembly.base, job->path.text) ||
        base_is_at(&job->assembly.base, shard_index_path(job->path.text).text))
        return th_refuse(error, "%s is the base that the adapters need; export to another place",
                         job->assembly.base.file.input.path);
    return TH_OK;
}

static ThStatus adapt(Export *job, Host *host, ThError *error) {
    TH_TRY(open_model(job, host, error));
    if (is_format(job, "peft"))
        return peft_export(&job->model, &job->file, &job->adaptation, error);
    const Plugin *plugin = job->model.instance.plugin;
    bool is_own = is_format(job, "upstream"), merges = has_adapters(&job->file);
    if (!is_own &&
        !(plugin->model.export_weights && is_listed(job->format, plugin->model.export_formats)))
        return th_refuse(error, "the model %s has no layout for --format %s; use --format upstream",
                         plugin->name, job->format);
    if (merges)
        TH_TRY(merge(job, error));
    TH_TRY(weights_adapt(&job->model, merges ? &job->assembly.merged : &job->file, FIT_WHOLE,
                         &job->adaptation, error));
    if (is_own)
        return TH_OK;
    /* What Hugging Face's libraries look for; ours would describe another layout. */
    json_decref(job->adaptation.file.metadata);
    if (!(job->adaptation.file.metadata = json_pack("{s:s}", "format", "pt")))
        return th_out_of_memory(error);
    return adaptation_export(&job->adaptation, job->format, error);
}

/* Beside a file that was named, one of that name is somebody else's, such as a run's config. */
static ThStatus write_attachment(const Export *job, Attachment attachment, bool may_replace,
                                 ThError *error) {
    Path path = path_format("%s/%s", path_folder(job->path.text).text, attachment.file_name);
    if (path_exists(path.text) && !(job->is_folder && may_replace)) {
        message(TH_WARNING, "%s is left as it is; export to a new folder to get one that fits",
                path.text);
        return TH_OK;
    }
    TH_TRY(file_write(path.text, attachment.text, (int64_t)strlen(attachment.text), error));
    puts(path.text);
    return TH_OK;
}

static ThStatus export(Export *job, Host *host, const Arguments *arguments, ThError *error) {
    if (!is_listed(job->format, "upstream|hf|diffusers|peft"))
        return th_refuse(error, "--format takes upstream, hf, diffusers or peft, not \"%s\"",
                         job->format);
    if (arguments->inputs.count != 2)
        return th_refuse(error, "name the weights to read and the file to write; see --help");
    TH_TRY(read_destination(job, arguments, error));
    TH_TRY(weights_open(&job->file, arguments->inputs.items[0], argument(arguments, "--use"),
                        argument(arguments, "--key"), error));
    if (is_format(job, "peft") && !has_adapters(&job->file))
        return th_refuse(
            error,
            "%s has no adapters for --format peft; they come from a run with a section \"lora\"",
            job->file.input.path);
    bool needs_model = !is_format(job, "upstream") || named_model(host) || has_adapters(&job->file);
    bool names_folder = pretrained_is_named(host); /* the stored options' folder has no say */
    TH_TRY(read_stored_model(job, host, needs_model, error));
    if (names_folder)
        TH_TRY(pretrained_apply(host, false, error));
    if (needs_model)
        TH_TRY(adapt(job, host, error));
    if (is_format(job, "upstream"))
        wrap_as_upstream(job, host);
    TH_TRY(write_weights(job, needs_model ? &job->adaptation.file : &job->file, error));
    for (int64_t i = 0; i < job->adaptation.attachments.count; i++)
        TH_TRY(write_attachment(job, job->adaptation.attachments.items[i],
                                argument(arguments, "--overwrite"), error));
    return TH_OK;
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    Export job = {.format = argument(arguments, "--format")};
    ThStatus status = export(&job, host, arguments, error);
    adaptation_free(&job.adaptation);
    assembly_close(&job.assembly);
    model_close(&job.model);
    tensor_file_close(&job.file);
    return status;
}

const Command weights_export_command = {
    .name = "weights export",
    .summary = "Writes weights as another program loads them",
    .inputs = "WEIGHTS OUT",
    .example = "weights export runs/demo model.pt --format upstream --use ema --dtype bfloat16",
    .flags = (const Flag[]){{"--format", "NAME",
                             "upstream (the model's own state dict), hf or diffusers, with any "
                             "adapters merged; or peft",
                             .required = true},
                            {"--under", "KEY", "Puts the state dict under this key, such as model"},
                            {"--shard-bytes", "N",
                             "The most bytes of tensors in each file of a folder; else 10 GB"},
                            DTYPE_FLAG,
                            USE_FLAG,
                            KEY_FLAG,
                            OVERWRITE_FLAG,
                            {0}},
    .uses_config = true,
    .finds_model_in_weights = true,
    .run = run,
};
