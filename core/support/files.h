/* The host's calls on tensor files and checkpoints. A file is written aside and renamed, so none is
 * ever half there. Messages name the file. Failures to read are TH_BAD_INPUT, failures to write
 * TH_FAILED. */
#ifndef CORE_SUPPORT_FILES_H
#define CORE_SUPPORT_FILES_H

#include "support/memory.h"
#include "support/paths.h"

typedef struct InputFile {
    int descriptor;
    int64_t size;
    char *path; /* NULL while closed */
} InputFile;

ThStatus input_open(InputFile *file, const char *path, ThError *error);
/* Any thread. */
ThStatus input_read(const InputFile *file, int64_t offset, void *to, int64_t bytes, ThError *error);
void input_close(InputFile *file);

/* The whole file and a closing zero; free it with memory_free. */
ThStatus file_read_text(const char *path, int64_t most_bytes, char **text, int64_t *length,
                        ThError *error);

typedef struct OutputFile {
    int descriptor;
    Path path, aside;
} OutputFile;

ThStatus output_open(OutputFile *file, const char *path, ThError *error);
ThStatus output_write(OutputFile *file, const void *from, int64_t bytes, ThError *error);
/* Ends an open file. If `status` is TH_OK, makes it durable and gives it its name; otherwise
 * removes it. Returns the first failure. */
ThStatus output_finish(OutputFile *file, ThStatus status, ThError *error);

ThStatus file_write(const char *path, const void *data, int64_t bytes, ThError *error);
/* For the few files that are written in place: refuses a link, which could lead anywhere. */
ThStatus file_check_in_place(const char *path, ThError *error);
/* Durably. */
ThStatus file_rename(const char *from, const char *to, ThError *error);
/* Makes or replaces a symbolic link. */
ThStatus file_link(const char *target, const char *path, ThError *error);
/* A file, or a folder with all that it holds. One that is not there is no failure. */
ThStatus file_remove(const char *path, ThError *error);

/* Whether files could be put in this folder, once made. Changes nothing. */
ThStatus folder_check_writable(const char *path, ThError *error);
/* With its parents. */
ThStatus folder_make(const char *path, ThError *error);

typedef struct FolderListing {
    LIST(const char *) names; /* sorted */
    Pool pool;
} FolderListing;

/* Call folder_listing_free whatever the result. */
ThStatus folder_list(const char *path, FolderListing *listing, ThError *error);
void folder_listing_free(FolderListing *listing);

#endif
