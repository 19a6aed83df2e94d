/* The page is page.html with page.css and page.js; all that is written here is its data, as JSON.
 * The script puts that into the page as text only. */
#include "report/report.h"

#include <trainhost/json_text.h>

#include "config/leaves.h"
#include "formats/utf8.h"
#include "history/media.h"
#include "report/digest.h"

extern const unsigned char report_html[], report_css[], report_js[];

enum { MOST_PICTURE_BYTES = 12 << 20 }; /* of all runs together */
enum { DIGITS = 6 };

static const char *comma_unless_first(int64_t index) {
    return index ? "," : "";
}

static void put_key(FILE *page, const char *before, const char *key, const char *text) {
    fprintf(page, "%s\"%s\":", before, key);
    th_json_put_text(page, text);
}

/* A point is [step, mean], or [step, mean, least, most] where those differ. */
static void put_curve(FILE *page, const Curve *curve) {
    static const char *const kinds[] = {"scalar", "tensor", "memory"};
    put_key(page, "{", "name", curve->name);
    fprintf(page, ",\"kind\":\"%s\",\"notFinite\":%lld,\"last\":", kinds[curve->kind],
            (long long)curve->not_finite);
    th_json_put_number(page, curve->last, DIGITS);
    fputs(",\"points\":[", page);
    for (int64_t i = 0; i < curve->buckets.count; i++) {
        const Bucket *bucket = &curve->buckets.items[i];
        double values[] = {bucket->sum / bucket->count, bucket->least, bucket->most};
        fprintf(page, "%s[%.0f", comma_unless_first(i), bucket->step_sum / bucket->count);
        for (int j = 0; j < (bucket->least < bucket->most ? 3 : 1); j++) {
            fputc(',', page);
            th_json_put_number(page, values[j], DIGITS);
        }
        fputc(']', page);
    }
    fputs("]}\n", page);
}

static void put_base64(FILE *page, const uint8_t *data, int64_t bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int64_t at = 0; at < bytes; at += 3) {
        uint32_t bits = 0;
        for (int64_t i = 0; i < 3; i++)
            bits = bits << 8 | (at + i < bytes ? data[at + i] : 0);
        for (int64_t i = 0; i < 4; i++)
            fputc(at + i <= bytes ? digits[bits >> (18 - 6 * i) & 63] : '=', page);
    }
}

/* A picture that is gone, or that there is no more room for, comes with only its file's name. */
static void put_exhibit(FILE *page, const char *folder, Exhibit exhibit, int64_t *room) {
    ThAttachment *attachment = &exhibit.attachment;
    Pool pool = {0};
    fprintf(page, "{\"step\":%lld", (long long)exhibit.step);
    put_key(page, ",", "name", attachment->name);
    put_key(page, ",", "text", attachment->text);
    put_key(page, ",", "file", attachment->file);
    if (is_picture(attachment) && media_load(folder, attachment, &pool) &&
        attachment->bytes <= *room) {
        *room -= attachment->bytes;
        fprintf(page, ",\"width\":%lld,\"picture\":\"data:image/%s;base64,",
                (long long)attachment->width, attachment->kind == TH_IMAGE ? "png" : "gif");
        put_base64(page, attachment->data, attachment->bytes);
        fputc('"', page);
    }
    fputs("}\n", page);
    pool_free(&pool);
}

/* The newest of each gallery first, as they have the first claim to the room. */
static void put_galleries(FILE *page, const char *folder, const Digest *digest, int64_t room) {
    for (int64_t age = 0, count = 0, before = -1; count > before; age++) {
        before = count;
        for (int64_t i = 0; i < digest->galleries.count; i++) {
            const Gallery *gallery = &digest->galleries.items[i];
            if (age >= gallery->exhibits.count)
                continue;
            fputs(comma_unless_first(count++), page);
            put_exhibit(page, folder, gallery->exhibits.items[gallery->exhibits.count - 1 - age],
                        &room);
        }
    }
}

static ThStatus put_leaves(FILE *page, const json_t *object, ThError *error) {
    Leaves leaves = {0};
    bool is_whole = leaves_add(&leaves, object);
    for (int64_t i = 0; i < leaves.list.count; i++) {
        fprintf(page, "%s[", comma_unless_first(i));
        th_json_put_text(page, leaves.list.items[i].name);
        fputc(',', page);
        th_json_put_text(page, leaves.list.items[i].text);
        fputc(']', page);
    }
    leaves_free(&leaves);
    return is_whole ? TH_OK : th_out_of_memory(error);
}

static ThStatus put_run(FILE *page, const History *history, const Digest *digest, int64_t room,
                        ThError *error) {
    static const char *const outcomes[] = {"running or killed", "finished", "stopped", "failed"};
    static const char *const numbers[] = {"total_steps", "ranks", "planned_bytes"};
    const json_t *start = digest->reader.start;
    const char *device = json_string_value(json_object_get(start, "device"));
    Path folder = path_folder(history->path.text), shown = folder;
    utf8_mend(shown.text);
    put_key(page, "{", "folder", shown.text);
    put_key(page, ",", "device", device ? device : "");
    put_key(page, ",", "outcome", outcomes[(uint32_t)digest->reader.outcome % TH_COUNT(outcomes)]);
    for (int64_t i = 0; i < TH_COUNT(numbers); i++)
        fprintf(page, ",\"%s\":%.0f", numbers[i],
                json_number_value(json_object_get(start, numbers[i])));
    fprintf(page, ",\"steps\":%lld,\"began\":", (long long)digest->last_step);
    th_json_put_number(page, history->head.began_at, 12);
    fputs(",\"resumes\":[", page);
    for (int64_t i = 0; i < digest->resumed_at.count; i++)
        fprintf(page, "%s%lld", comma_unless_first(i), (long long)digest->resumed_at.items[i]);
    fputs("],\n\"curves\":[", page);
    for (int64_t i = 0; i < digest->curves.count; i++) {
        fputs(comma_unless_first(i), page);
        put_curve(page, &digest->curves.items[i]);
    }
    fputs("],\n\"exhibits\":[", page);
    put_galleries(page, folder.text, digest, room);
    fputs("],\n\"config\":[", page);
    TH_TRY(put_leaves(page, json_object_get(start, "config"), error));
    fputs("]}\n", page);
    return TH_OK;
}

static ThStatus put_page(FILE *page, History *histories, int64_t count, ThError *error) {
    fprintf(page, "%s<style>\n%s</style>\n<script type=\"application/json\" id=\"runs\">[",
            report_html, report_css);
    for (int64_t i = 0; i < count; i++) {
        Digest digest;
        ThStatus status = digest_read(&digest, &histories[i], error);
        fputs(comma_unless_first(i), page);
        if (status == TH_OK)
            status = put_run(page, &histories[i], &digest, MOST_PICTURE_BYTES / count, error);
        digest_free(&digest);
        TH_TRY(status);
    }
    fprintf(page, "]</script>\n<script>\n%s</script>\n", report_js);
    return fflush(page) == 0 && !ferror(page) ? TH_OK : th_out_of_memory(error);
}

ThStatus report_write(const char *path, History *histories, int64_t count, ThError *error) {
    char *text = NULL;
    size_t length = 0;
    FILE *page = open_memstream(&text, &length);
    if (!page)
        return th_out_of_memory(error);
    ThStatus status = put_page(page, histories, count, error);
    fclose(page);
    if (status == TH_OK)
        status = file_write(path, text, (int64_t)length, error);
    free(text);
    return status;
}
