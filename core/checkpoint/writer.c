#include "checkpoint/writer.h"

#include "support/message.h"

ThStatus writer_reserve(Writer *writer, int64_t bytes, ThError *error) {
    if (!(writer->staging = NEW(char, bytes)))
        return th_fail(
            error,
            "out of memory for a copy of %s to save from; set checkpoint.background to false",
            format_bytes(bytes).text);
    for (int64_t at = 0; at < bytes; at += 4096) /* pages are handed out when first written */
        ((volatile char *)writer->staging)[at] = 0;
    return TH_OK;
}

/* ---- The stages, which may run in the background ---- */

static void *write_part(void *context) {
    Writer *writer = context;
    if (writer->status == TH_OK)
        writer->status = bundle_write_files(&writer->bundle, writer->folder.text, &writer->error);
    writer->is_writing_part = false;
    return NULL;
}

static void *commit_and_prune(void *context) {
    Writer *writer = context;
    ThError error;
    writer->status =
        bundle_commit(&writer->bundle, writer->folder.text, writer->status, &writer->error);
    if (writer->status != TH_OK && !writer->is_urgent)
        message(TH_WARNING, "%s; the older checkpoints are kept, and training goes on",
                writer->error.message);
    if (writer->status == TH_OK && writer->prunes &&
        checkpoints_prune(writer->run_folder, &writer->retention, &error) != TH_OK)
        message(TH_WARNING, "the checkpoint is saved, but pruning failed: %s", error.message);
    return NULL;
}

static void *write_alone(void *context) {
    Writer *writer = context;
    if (writer->status == TH_OK)
        writer->status = bundle_make_folder(writer->folder.text, &writer->error);
    write_part(writer);
    return commit_and_prune(writer);
}

static bool is_in_background(const Writer *writer) {
    return writer->staging && !writer->is_urgent;
}

static void run_stage(Writer *writer, void *(*stage)(void *)) {
    writer->is_running = is_in_background(writer) && writer->status == TH_OK &&
                         pthread_create(&writer->thread, NULL, stage, writer) == 0;
    if (!writer->is_running)
        stage(writer);
}

static void finish_stage(Writer *writer) {
    if (writer->is_running)
        pthread_join(writer->thread, NULL);
    writer->is_running = false;
}

/* ---- Their order ---- */

void writer_free(Writer *writer) {
    finish_stage(writer);
    bundle_free(&writer->bundle);
    memory_free(writer->staging);
    writer->staging = NULL;
}

void writer_save(Writer *writer, bool is_urgent) {
    writer->is_urgent = is_urgent;
    if (writer->status == TH_OK && is_in_background(writer))
        writer->status = bundle_detach(&writer->bundle, writer->staging, &writer->error);
    if (writer->team->size == 1) {
        run_stage(writer, write_alone);
        return;
    }
    if (writer->status == TH_OK && writer->team->rank == 0)
        writer->status = bundle_make_folder(writer->folder.text, &writer->error);
    writer->status = team_agree(writer->team, writer->status, &writer->error);
    writer->awaits_parts = true;
    writer->is_writing_part = true;
    run_stage(writer, write_part);
    if (!is_in_background(writer))
        writer_collect_parts(writer);
}

static ThStatus gather_records(Writer *writer, ThError *error) {
    Bundle *bundle = &writer->bundle;
    int64_t own = bundle->record_count;
    FileRecord *all = POOL_NEW(&bundle->pool, FileRecord, own * writer->team->size);
    if (!all && writer->status == TH_OK)
        writer->status = th_out_of_memory(error);
    TH_TRY(team_agree(writer->team, writer->status, error));
    TH_TRY(team_gather(writer->team, bundle->records, all, own * (int64_t)sizeof *all, error));
    bundle->records = all;
    bundle->record_count *= writer->team->size;
    return TH_OK;
}

void writer_collect_parts(Writer *writer) {
    if (!writer->awaits_parts)
        return;
    writer->awaits_parts = false;
    finish_stage(writer);
    writer->status = gather_records(writer, &writer->error);
    if (writer->team->rank == 0 && !team_is_broken(writer->team))
        run_stage(writer, commit_and_prune);
}

ThStatus writer_wait(Writer *writer, ThError *error) {
    writer_collect_parts(writer);
    finish_stage(writer);
    bundle_free(&writer->bundle);
    if ((writer->status = team_agree(writer->team, writer->status, &writer->error)) != TH_OK)
        *error = writer->error;
    return writer->status;
}
