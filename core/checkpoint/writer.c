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

void writer_free(Writer *writer) {
    ThError reported;
    writer_wait(writer, &reported);
    memory_free(writer->staging);
    writer->staging = NULL;
}

static void *write_and_prune(void *context) {
    Writer *writer = context;
    ThError error;
    if (writer->status == TH_OK)
        writer->status =
            bundle_write(&writer->bundle, checkpoint_path(writer->run_folder, writer->step).text,
                         &writer->error);
    if (writer->status != TH_OK && !writer->is_urgent)
        message(TH_WARNING, "%s; the older checkpoints are kept, and training goes on",
                writer->error.message);
    if (writer->status == TH_OK &&
        checkpoints_prune(writer->run_folder, &writer->retention, &error) != TH_OK)
        message(TH_WARNING, "the checkpoint is saved, but pruning failed: %s", error.message);
    return NULL;
}

void writer_save(Writer *writer, bool is_urgent) {
    writer->is_urgent = is_urgent;
    if (writer->status == TH_OK && writer->staging && !is_urgent) {
        writer->status = bundle_detach(&writer->bundle, writer->staging, &writer->error);
        writer->is_running = pthread_create(&writer->thread, NULL, write_and_prune, writer) == 0;
    }
    if (!writer->is_running)
        write_and_prune(writer);
}

ThStatus writer_wait(Writer *writer, ThError *error) {
    if (writer->is_running)
        pthread_join(writer->thread, NULL);
    writer->is_running = false;
    bundle_free(&writer->bundle);
    if (writer->status != TH_OK)
        *error = writer->error;
    return writer->status;
}
