#include "support/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/faults.h"

/* A system call, or -1 where a test has armed a fault. */
#define SYSTEM(call) (fault_due(FAULT_FILE) ? -1 : (call))

#define cannot_read(error, path) th_refuse(error, "cannot read %s: %s", path, strerror(errno))
#define cannot(error, verb, path) th_fail(error, "cannot %s %s: %s", verb, path, strerror(errno))

static ThStatus measure_regular_file(InputFile *file, const char *path, ThError *error) {
    struct stat info;
    if (SYSTEM(fstat(file->descriptor, &info)) < 0)
        return cannot_read(error, path);
    if (!S_ISREG(info.st_mode))
        return th_refuse(error, "cannot read %s: it is %s", path,
                         S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
    file->size = info.st_size;
    return (file->path = memory_copy_text(path)) ? TH_OK : th_out_of_memory(error);
}

ThStatus input_open(InputFile *file, const char *path, ThError *error) {
    *file = (InputFile){.descriptor = SYSTEM(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK))};
    if (file->descriptor < 0)
        return cannot_read(error, path);
    ThStatus status = measure_regular_file(file, path, error);
    if (status != TH_OK)
        close(file->descriptor);
    return status;
}

ThStatus input_read(const InputFile *file, int64_t offset, void *to, int64_t bytes,
                    ThError *error) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t count = SYSTEM(
            pread(file->descriptor, (char *)to + done, (size_t)(bytes - done), offset + done));
        if (count < 0 && errno != EINTR)
            return cannot_read(error, file->path);
        if (count == 0)
            return th_refuse(error, "%s ends too early: it is truncated", file->path);
        done += count > 0 ? count : 0;
    }
    return TH_OK;
}

void input_close(InputFile *file) {
    if (file->path)
        close(file->descriptor);
    memory_free(file->path);
    file->path = NULL;
}

static ThStatus refuse_size(const char *path, int64_t most_bytes, ThError *error) {
    bool is_huge = most_bytes >= 1 << 30;
    return th_refuse(error, "%s is larger than the limit of %.3g %s", path,
                     (double)most_bytes / (is_huge ? 1 << 30 : 1 << 20), is_huge ? "GiB" : "MiB");
}

/* A pipe must be named as one, such as /dev/stdin: one among downloaded files would hang us. */
static ThStatus check_before_opening(const char *path, int64_t most_bytes, ThError *error) {
    struct stat info;
    if (stat(path, &info) < 0 || S_ISDIR(info.st_mode))
        return TH_OK; /* reading it gives the cause */
    if (!S_ISREG(info.st_mode) && strncmp(path, "/dev/", 5) != 0 && strncmp(path, "/proc/", 6) != 0)
        return th_refuse(error, "cannot read %s: it is not a regular file", path);
    return info.st_size > most_bytes ? refuse_size(path, most_bytes, error) : TH_OK;
}

/* Reads to the end, since a pipe such as /dev/stdin has no size. */
static ThStatus read_stream(int descriptor, const char *path, int64_t most_bytes, char **text,
                            int64_t *length, ThError *error) {
    for (int64_t capacity = 0;;) {
        if (*length > most_bytes)
            return refuse_size(path, most_bytes, error);
        if (!list_reserve(text, *length, &capacity, 1))
            return th_out_of_memory(error);
        ssize_t count = SYSTEM(read(descriptor, *text + *length, (size_t)(capacity - *length)));
        if (count < 0 && errno != EINTR)
            return cannot_read(error, path);
        if (count == 0) {
            (*text)[*length] = '\0';
            return TH_OK;
        }
        *length += count > 0 ? count : 0;
    }
}

ThStatus file_read_text(const char *path, int64_t most_bytes, char **text, int64_t *length,
                        ThError *error) {
    *text = NULL;
    *length = 0;
    TH_TRY(check_before_opening(path, most_bytes, error));
    int descriptor = SYSTEM(open(path, O_RDONLY | O_CLOEXEC));
    if (descriptor < 0)
        return cannot_read(error, path);
    ThStatus status = read_stream(descriptor, path, most_bytes, text, length, error);
    close(descriptor);
    if (status != TH_OK) {
        memory_free(*text);
        *text = NULL;
    }
    return status;
}

ThStatus output_open(OutputFile *file, const char *path, ThError *error) {
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode)) /* a rename would replace a device */
        return th_refuse(error, "cannot write %s: it is not a regular file", path);
    file->path = path_format("%s", path);
    file->aside = path_format("%s.partial", path);
    unlink(file->aside.text); /* it may be a link to a file elsewhere */
    file->descriptor =
        SYSTEM(open(file->aside.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    return file->descriptor < 0 ? cannot(error, "write", path) : TH_OK;
}

ThStatus output_write(OutputFile *file, const void *from, int64_t bytes, ThError *error) {
    for (int64_t done = 0; done < bytes;) {
        ssize_t count =
            SYSTEM(write(file->descriptor, (const char *)from + done, (size_t)(bytes - done)));
        if (count < 0 && errno != EINTR)
            return cannot(error, "write", file->path.text);
        done += count > 0 ? count : 0;
    }
    return TH_OK;
}

ThStatus output_finish(OutputFile *file, ThStatus status, ThError *error) {
    if (status == TH_OK && SYSTEM(fsync(file->descriptor)) < 0)
        status = cannot(error, "write", file->path.text);
    if (close(file->descriptor) < 0 && status == TH_OK)
        status = cannot(error, "write", file->path.text);
    if (status == TH_OK)
        status = file_rename(file->aside.text, file->path.text, error);
    if (status != TH_OK)
        unlink(file->aside.text);
    return status;
}

ThStatus file_write(const char *path, const void *data, int64_t bytes, ThError *error) {
    OutputFile file;
    TH_TRY(output_open(&file, path, error));
    return output_finish(&file, output_write(&file, data, bytes, error), error);
}

ThStatus file_check_in_place(const char *path, ThError *error) {
    struct stat info;
    return lstat(path, &info) == 0 && !S_ISREG(info.st_mode)
               ? th_refuse(error, "cannot write %s: it is a link, or no regular file", path)
               : TH_OK;
}

ThStatus file_rename(const char *from, const char *to, ThError *error) {
    if (SYSTEM(rename(from, to)) < 0)
        return cannot(error, "write", to);
    int folder = SYSTEM(open(path_folder(to).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder < 0)
        return cannot(error, "flush the folder of", to);
    /* Some network file systems cannot flush a folder, and need not. */
    bool is_flushed = SYSTEM(fsync(folder)) == 0 || errno == EINVAL || errno == ENOTSUP;
    ThStatus status = is_flushed ? TH_OK : cannot(error, "flush the folder of", to);
    close(folder);
    return status;
}

ThStatus file_link(const char *target, const char *path, ThError *error) {
    Path aside = path_format("%s.partial", path);
    TH_TRY(file_remove(aside.text, error));
    return SYSTEM(symlink(target, aside.text)) < 0 ? cannot(error, "link", path)
                                                   : file_rename(aside.text, path, error);
}

ThStatus file_remove(const char *path, ThError *error) {
    struct stat info;
    if (lstat(path, &info) < 0)
        return errno == ENOENT ? TH_OK : cannot(error, "remove", path);
    if (S_ISDIR(info.st_mode)) {
        FolderListing listing;
        ThStatus status = folder_list(path, &listing, error);
        for (int64_t i = 0; status == TH_OK && i < listing.names.count; i++)
            status = file_remove(path_format("%s/%s", path, listing.names.items[i]).text, error);
        folder_listing_free(&listing);
        TH_TRY(status);
    }
    return SYSTEM(remove(path)) < 0 ? cannot(error, "remove", path) : TH_OK;
}

ThStatus folder_check_writable(const char *path, ThError *error) {
    Path existing = path_absolute(NULL, path);
    struct stat info;
    while (stat(existing.text, &info) < 0) {
        if ((errno != ENOENT && errno != ENOTDIR) || !strchr(existing.text, '/'))
            return th_refuse(error, "cannot write to %s: %s", path, strerror(errno));
        existing = path_folder(existing.text);
    }
    if (!S_ISDIR(info.st_mode))
        return th_refuse(error, "cannot write to %s: %s is not a folder", path, existing.text);
    if (access(existing.text, W_OK | X_OK) < 0)
        return th_refuse(error, "cannot write to %s: %s", path, strerror(errno));
    return TH_OK;
}

ThStatus folder_make(const char *path, ThError *error) {
    if (path_is_folder(path))
        return TH_OK;
    Path parent = path_folder(path);
    if (strcmp(parent.text, path) != 0)
        TH_TRY(folder_make(parent.text, error));
    if (SYSTEM(mkdir(path, 0777)) < 0 && !(errno == EEXIST && path_is_folder(path)))
        return th_refuse(error, "cannot make the folder %s: %s", path, strerror(errno));
    return TH_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

ThStatus folder_list(const char *path, FolderListing *listing, ThError *error) {
    *listing = (FolderListing){0};
    DIR *folder = fault_due(FAULT_FILE) ? NULL : opendir(path);
    if (!folder)
        return cannot_read(error, path);
    ThStatus status = TH_OK;
    for (struct dirent *entry; status == TH_OK && (errno = 0, entry = readdir(folder));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        const char *name = pool_copy_text(&listing->pool, entry->d_name);
        if (!name || !LIST_PUSH(listing->names, name))
            status = th_out_of_memory(error);
    }
    if (status == TH_OK && errno)
        status = cannot_read(error, path);
    closedir(folder);
    if (listing->names.count)
        qsort(listing->names.items, (size_t)listing->names.count, sizeof(char *), compare_names);
    return status;
}

void folder_listing_free(FolderListing *listing) {
    LIST_FREE(listing->names);
    pool_free(&listing->pool);
}
